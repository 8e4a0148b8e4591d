"""The vendors' visible-devices variables: obeyed for the worker, and written for its tasks."""

import sys
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import AMD, INTEL, GpuDevice, GpuReport

CUDA_VARIABLE = "CUDA_VISIBLE_DEVICES"
_HIP_VARIABLE = "HIP_VISIBLE_DEVICES"
_ROCR_VARIABLE = "ROCR_VISIBLE_DEVICES"
_LEVEL_ZERO_VARIABLE = "ZE_AFFINITY_MASK"
_NO_DEVICE = "-1"
_UUID_PREFIXES = ("GPU-", "MIG-")


def variables_for(
    assigned: Sequence[GpuDevice], all_devices: Sequence[GpuDevice]
) -> dict[str, str]:
    """The variables that confine a task to the assigned GPUs, of which there may be none."""
    variables = {}
    for name in dict.fromkeys(_variable_of(gpu) for gpu in all_devices if gpu.selector):
        selectors = [gpu.selector for gpu in assigned if _variable_of(gpu) == name]
        if not all(selectors):
            continue  # any value would hide a device that the task was given
        if selectors:
            variables[name] = ",".join(selectors)
        elif name == CUDA_VARIABLE:
            # To Windows programs an empty variable is an unset one.
            variables[name] = _NO_DEVICE if sys.platform == "win32" else ""
        elif name == _HIP_VARIABLE:
            variables[name] = _NO_DEVICE
        if name == CUDA_VARIABLE and any(map(str.isdecimal, selectors)):
            variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # CUDA's own order is fastest first
    return variables


def variable_of_vendor(vendor: str) -> str:
    """An unknown vendor gets CUDA's variable, which HIP obeys too."""
    known = {AMD.lower(): _HIP_VARIABLE, INTEL.lower(): _LEVEL_ZERO_VARIABLE}
    return known.get(vendor.lower(), CUDA_VARIABLE)


def _variable_of(gpu: GpuDevice) -> str:
    is_uuid = gpu.selector.startswith(_UUID_PREFIXES)
    return CUDA_VARIABLE if is_uuid else variable_of_vendor(gpu.vendor)


def is_chosen_by_variable(host: Host, gpu: GpuDevice) -> bool:
    """Whether a visible device is so because its vendor's variable lists it."""
    names = [_variable_of(gpu), *([_ROCR_VARIABLE] if gpu.vendor == AMD else [])]
    return any(map(host.getenv, names))


def entries(value: str) -> list[str]:
    return [entry.strip() for entry in value.split(",") if entry.strip()]


def keep_visible(
    host: Host,
    report: GpuReport,
    variable: str,
    devices: Sequence[GpuDevice],
    names_of: Callable[[GpuDevice], Sequence[str]],
) -> list[GpuDevice]:
    """The devices that a variable lists, in its order. `names_of` gives an index and UUIDs.

    As in the vendors' runtimes, the list ends at the first entry that names no device.
    """
    value = host.getenv(variable)
    if value is None:
        return list(devices)
    visible: dict[str, GpuDevice] = {}
    for entry in entries(value):
        named = {
            gpu: name for gpu in devices for name in names_of(gpu) if _entry_matches(entry, name)
        }
        if len(set(named.values())) != 1:
            break
        visible.update((gpu.id, gpu) for gpu in named)
    for gpu in devices:
        if gpu.id not in visible:
            report.ignore(gpu.label, f"hidden by {variable}={value!r}")
    return list(visible.values())


def _entry_matches(entry: str, name: str) -> bool:
    """Whether the entry names the device. A prefix of its UUID counts."""
    is_uuid = entry.upper().startswith(_UUID_PREFIXES)
    return name.lower().startswith(entry.lower()) if is_uuid else entry == name


def visible_amd(
    host: Host, report: GpuReport, devices: Sequence[GpuDevice], uuids: dict[str, str]
) -> list[GpuDevice]:
    """HIP numbers the devices that the ROCm runtime below it lets through."""
    passed = keep_visible(
        host,
        report,
        _ROCR_VARIABLE,
        devices,
        lambda gpu: (str(devices.index(gpu)), uuids.get(gpu.id, "")),
    )
    return keep_visible(
        host,
        report,
        _HIP_VARIABLE,
        _numbered(passed),
        lambda gpu: (gpu.selector, uuids.get(gpu.id, "")),
    )


def visible_intel(host: Host, report: GpuReport, devices: Sequence[GpuDevice]) -> list[GpuDevice]:
    """Level Zero numbers discrete cards first, writes a tile as CARD.TILE and has no "none"."""
    numbered = _numbered(sorted(devices, key=lambda gpu: gpu.integrated))
    if not host.getenv(_LEVEL_ZERO_VARIABLE):
        return numbered
    return keep_visible(
        host,
        report,
        _LEVEL_ZERO_VARIABLE,
        numbered,
        lambda gpu: (gpu.selector, *(f"{gpu.selector}.{tile}" for tile in range(4))),
    )


def _numbered(devices: Sequence[GpuDevice]) -> list[GpuDevice]:
    return [replace(gpu, selector=str(index)) for index, gpu in enumerate(devices)]
