"""Every probe, run once, and the settings that overrule them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from sqi.capabilities.host import Host
from sqi.capabilities.probes.cpu import probe_cpu_count
from sqi.capabilities.probes.disk import probe_scratch_mb
from sqi.capabilities.probes.gpu import GpuDevice, probe_gpus
from sqi.capabilities.probes.gpu_visibility import entries, variable_of_vendor
from sqi.capabilities.probes.memory import probe_ram_mb
from sqi.capabilities.probes.reading import MANUAL, Reading, Value, take_reading
from sqi.capabilities.probes.system import (
    canonical_architecture,
    probe_architecture,
    probe_os_id,
    probe_os_version,
)

_MAX_AMOUNT = 2**40  # far beyond any machine, and well within what the server can store


class HardwareOverrides(Struct, frozen=True, kw_only=True):
    """The settings section `hardware`. None leaves a value to detection."""

    cpu_count: Annotated[int, Meta(ge=1, le=_MAX_AMOUNT)] | None = None
    ram_mb: Annotated[int, Meta(ge=1, le=_MAX_AMOUNT)] | None = None
    gpu_count: Annotated[int, Meta(ge=0, le=1024)] | None = None
    gpu_vram_mb: Annotated[int, Meta(ge=0, le=_MAX_AMOUNT)] | None = None
    gpu_vendor: str | None = None
    gpu_model: str | None = None
    scratch_mb: Annotated[int, Meta(ge=0, le=_MAX_AMOUNT)] | None = None
    arch: str | None = None
    os_id: str | None = None


NO_OVERRIDES = HardwareOverrides()


@dataclass(frozen=True)
class Hardware:
    os_version: Reading[str]
    os_id: Reading[str]
    arch: Reading[str]
    cpu_count: Reading[int]
    ram_mb: Reading[int]
    gpus: Reading[tuple[GpuDevice, ...]]  # the primary one first
    scratch_mb: Reading[int]

    def readings(self) -> dict[str, Reading[Any]]:
        return dict(vars(self))


def probe_hardware(
    host: Host, scratch_dir: Path, overrides: HardwareOverrides = NO_OVERRIDES
) -> Hardware:
    def read(
        probe: Callable[[Host], Reading[Value]], empty: Value, manual: Value | None
    ) -> Reading[Value]:
        found = take_reading(probe, host, empty)
        if manual is None:
            return found
        detected = found.problem or f"detected {found.value} from {found.source}"
        return Reading(manual, MANUAL, notes=(detected, *found.notes))

    return Hardware(
        os_version=take_reading(probe_os_version, host, ""),
        os_id=read(probe_os_id, "", overrides.os_id),
        arch=read(
            probe_architecture, "", overrides.arch and canonical_architecture(overrides.arch)
        ),
        cpu_count=read(probe_cpu_count, 1, overrides.cpu_count),
        ram_mb=read(probe_ram_mb, 0, overrides.ram_mb),
        gpus=_read_gpus(host, overrides),
        scratch_mb=read(lambda host: probe_scratch_mb(host, scratch_dir), 0, overrides.scratch_mb),
    )


def _read_gpus(host: Host, overrides: HardwareOverrides) -> Reading[tuple[GpuDevice, ...]]:
    if overrides.gpu_count == 0:
        note = "not looked for, because hardware.gpu_count is 0"
        return Reading((), MANUAL, notes=(note,), withholds_more=True)
    found: Reading[tuple[GpuDevice, ...]] = take_reading(probe_gpus, host, ())
    described = {
        "vendor": overrides.gpu_vendor,
        "model": overrides.gpu_model,
        "vram_mb": overrides.gpu_vram_mb,
    }
    changes = {name: value for name, value in described.items() if value is not None}
    # Setting a GPU's vendor, model or memory implies one GPU, unless it is broken or hidden.
    hidden = found.withholds_more or not _selector(host, overrides.gpu_vendor or "", 0)
    implied = any(changes.values()) and not found.problem and not hidden
    count = overrides.gpu_count or len(found.value) or int(implied)
    if not count or (overrides.gpu_count is None and not changes):
        return found

    first = found.value[0] if found.value else GpuDevice("", overrides.gpu_vendor or "")
    added = (
        structs.replace(
            first, id=f"{MANUAL}-{index}", selector=_selector(host, first.vendor, index)
        )
        for index in range(len(found.value), count)
    )
    devices = (*found.value[:count], *added)
    notes = [
        f"detected {gpu.label} with {gpu.vram_mb or 'unknown'} MiB from {gpu.source}"
        for gpu in found.value
    ] or ["detected none"]
    is_fully_set = overrides.gpu_count is not None and overrides.gpu_vram_mb is not None
    if is_fully_set and found.problem:
        notes.append(found.problem)
    return Reading(
        tuple(structs.replace(gpu, source=MANUAL, **changes) for gpu in devices),
        MANUAL,
        "" if is_fully_set else found.problem,
        (*notes, *found.notes),
        withholds_more=count < len(found.value)
        or (found.withholds_more and count == len(found.value)),
    )


def _selector(host: Host, vendor: str, index: int) -> str:
    """The selector of a GPU known only from settings, among the devices visible to the worker."""
    allowed = host.getenv(variable_of_vendor(vendor))
    return str(index) if allowed is None else "".join(entries(allowed)[index : index + 1])
