"""GPUs on Linux, from the PCI bus and the drivers' own files."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import (
    AMD,
    INTEL,
    NVIDIA,
    PCI_VENDORS,
    GpuDevice,
    GpuReport,
    why_not_a_gpu,
)
from sqi.capabilities.probes.gpu_nvidia import Card, add_nvidia
from sqi.capabilities.probes.gpu_visibility import visible_amd, visible_intel
from sqi.capabilities.probes.reading import exists, list_or_empty, read_or_empty, unreadable

_PCI_FOLDER = "/sys/bus/pci/devices"
_NVIDIA_FOLDER = "/proc/driver/nvidia/gpus"
_NVML_NAME = "libnvidia-ml.so.1"
_WSL_NVML = f"/usr/lib/wsl/lib/{_NVML_NAME}"
_LIBRARY_FOLDERS = (
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/lib",
)
_PCI_NAME_FILES = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids")
_DISPLAY_CLASS, _ACCELERATOR_CLASS = "0x03", "0x12"
_DRIVERS = {NVIDIA: ("nvidia",), AMD: ("amdgpu", "radeon"), INTEL: ("i915", "xe")}
_INTEL_INTEGRATED_ADDRESS = "0000:00:02.0"
# No file says "APU", and the carve-out's size does not tell: these run from Carrizo to Strix Halo.
_AMD_APUS = frozenset(
    {0x1114, 0x13C0, 0x1435, 0x1506, 0x150E, 0x1586, 0x15BF, 0x15C8, 0x15D8, 0x15DD, 0x15E7}
    | {0x1636, 0x1638, 0x163F, 0x164C, 0x164D, 0x164E, 0x1681, 0x1900, 0x1901, 0x9874, 0x98E4}
)
_SMALLEST_CARD_MB = 1024


class _Adapter(NamedTuple):
    address: str
    vendor_id: int
    device_id: int

    @property
    def folder(self) -> str:
        return f"{_PCI_FOLDER}/{self.address}"

    @property
    def label(self) -> str:
        return f"{self.vendor_id:04x}:{self.device_id:04x} ({self.address})"


def find_gpus(host: Host, report: GpuReport) -> None:
    report.sources.append(_PCI_FOLDER)
    adapters: dict[str, list[_Adapter]] = {vendor: [] for vendor in _DRIVERS}
    for adapter in _adapters(host, report):
        if reason := _why_ignored(host, adapter):
            report.ignore(adapter.label, reason)
        else:
            adapters[PCI_VENDORS[adapter.vendor_id]].append(adapter)

    cards = list(_driver_cards(host, report)) or [
        Card(each.address, _model(host, each), minor=index, source=each.folder)
        for index, each in enumerate(adapters[NVIDIA])
    ]
    add_nvidia(host, report, nvml_path(host, bool(cards)), cards)

    amd = [_amd_gpu(host, report, each) for each in adapters[AMD]]
    uuids = {gpu.id: "GPU-" + read_or_empty(host, f"{gpu.source}/unique_id") for gpu in amd}
    report.devices += visible_amd(host, report, amd, uuids)
    intel = [_intel_gpu(host, each) for each in adapters[INTEL]]
    report.devices += visible_intel(host, report, intel)


def _list(host: Host, report: GpuReport, folder: str) -> list[str]:
    try:
        return host.list_dir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        report.problems.append(unreadable("", folder, error).problem)
        return []


def _adapters(host: Host, report: GpuReport) -> Iterator[_Adapter]:
    for address in _list(host, report, _PCI_FOLDER):
        folder = f"{_PCI_FOLDER}/{address}"
        kind = read_or_empty(host, f"{folder}/class")[:4]
        if kind not in (_DISPLAY_CLASS, _ACCELERATOR_CLASS):
            continue
        ids = (_number(host, f"{folder}/{name}", 16) for name in ("vendor", "device"))
        adapter = _Adapter(address, *ids)
        # AMD's Instinct cards are accelerators. Intel's accelerators are not GPUs.
        if kind == _DISPLAY_CLASS or PCI_VENDORS.get(adapter.vendor_id) == AMD:
            yield adapter


def _why_ignored(host: Host, adapter: _Adapter) -> str:
    vendor = PCI_VENDORS.get(adapter.vendor_id)
    if vendor is None:
        return why_not_a_gpu(adapter.vendor_id)
    driver = _driver(host, adapter.folder)
    if not driver and _shows_drivers(host):
        return "no driver is bound to it"
    if driver and driver not in _DRIVERS[vendor]:
        return f"its driver is {driver}, not {' or '.join(_DRIVERS[vendor])}"
    if vendor != NVIDIA and (host.is_running or list_or_empty(host, "/dev/dri")):
        for name in list_or_empty(host, f"{adapter.folder}/drm"):
            if name.startswith("renderD") and not host.can_use_device(f"/dev/dri/{name}"):
                return f"/dev/dri/{name} is missing, or this user is not in its group"
    return ""


def _driver(host: Host, folder: str) -> str:
    name = posixpath.basename(host.resolve(f"{folder}/driver"))
    if name != "driver":
        return name
    found = re.search(r"^DRIVER=(.+)", read_or_empty(host, f"{folder}/uevent"), re.MULTILINE)
    return found[1] if found else ""


def _shows_drivers(host: Host) -> bool:
    """Whether /sys has driver links at all. A copy of it may have lost them."""
    folders = (f"{_PCI_FOLDER}/{address}" for address in list_or_empty(host, _PCI_FOLDER))
    return host.is_running or any(_driver(host, folder) for folder in folders)


def _driver_cards(host: Host, report: GpuReport) -> Iterator[Card]:
    """Every card on the host, usable or not. These files do not give its memory."""
    for position, address in enumerate(_list(host, report, _NVIDIA_FOLDER)):
        path = f"{_NVIDIA_FOLDER}/{address}/information"
        try:
            text = host.read_text(path)
        except NotADirectoryError:
            continue
        except OSError as error:
            text = ""  # the driver has the card all the same
            report.problems.append(unreadable("", path, error).problem)
        lines = (line.partition(":") for line in text.splitlines())
        fields = {name.strip(): value.strip() for name, _, value in lines}
        minor, uuid = fields.get("Device Minor", ""), fields.get("GPU UUID", "")
        yield Card(
            address,
            fields.get("Model", ""),
            "" if "?" in uuid else uuid,
            int(minor) if minor.isdecimal() else position,
            unusable="the driver excludes it" if fields.get("GPU Excluded") == "Yes" else "",
            forbidden=True,
            source=_NVIDIA_FOLDER,
        )


def nvml_path(host: Host, has_cards: bool) -> str:
    """Empty where there is no sign of NVML, so that no process is started to find that out."""
    if not host.is_running:
        return ""
    searched = filter(None, (host.getenv("LD_LIBRARY_PATH") or "").split(":"))
    paths = (*(f"{folder}/{_NVML_NAME}" for folder in searched), _WSL_NVML)
    if path := next((path for path in paths if exists(host, path)), ""):
        return host.local_path(path)
    usual = (f"{folder}/{_NVML_NAME}" for folder in _LIBRARY_FOLDERS)
    return _NVML_NAME if has_cards or any(exists(host, path) for path in usual) else ""


def _amd_gpu(host: Host, report: GpuReport, adapter: _Adapter) -> GpuDevice:
    folder = adapter.folder
    vram_mb = _number(host, f"{folder}/mem_info_vram_total") // 2**20
    voltages = (
        read_or_empty(host, f"{folder}/hwmon/{name}/in1_label")
        for name in list_or_empty(host, f"{folder}/hwmon")
    )
    # Only an APU has a northbridge to measure.
    integrated = (
        adapter.device_id in _AMD_APUS or 0 < vram_mb < _SMALLEST_CARD_MB or "vddnb" in voltages
    )
    if integrated:
        shared_mb = _number(host, f"{folder}/mem_info_gtt_total") // 2**20
        report.notes.append(
            f"{adapter.label} is integrated, so its memory counts as unknown: "
            f"{vram_mb} MiB is set aside for it, and it may borrow {shared_mb} MiB"
        )
    model = read_or_empty(host, f"{folder}/product_name") or _model(host, adapter)
    return GpuDevice(adapter.address, AMD, model, 0 if integrated else vram_mb, integrated, folder)


def _intel_gpu(host: Host, adapter: _Adapter) -> GpuDevice:
    folder = adapter.folder
    # Only some builds of the drivers have one of these files.
    paths = [
        f"{folder}/drm/{name}/lmem_total_bytes" for name in list_or_empty(host, f"{folder}/drm")
    ]
    paths.append(f"{folder}/tile0/physical_vram_size_bytes")
    vram_mb = max(_number(host, path, 0) for path in paths) // 2**20
    integrated = adapter.address == _INTEL_INTEGRATED_ADDRESS
    return GpuDevice(adapter.address, INTEL, _model(host, adapter), vram_mb, integrated, folder)


def _model(host: Host, adapter: _Adapter) -> str:
    """The name in the system's PCI database, or else the two ids."""
    vendor, device = f"{adapter.vendor_id:04x}", f"{adapter.device_id:04x}"
    for path in _PCI_NAME_FILES:
        devices = read_or_empty(host, path).partition(f"\n{vendor}  ")[2]
        next_vendor = re.search(r"\n[0-9a-f]", devices)
        end = next_vendor.start() if next_vendor else len(devices)
        # Where there are brackets, the chip's name is before them and the product's within.
        if found := re.search(rf"\n\t{device}  (?:.*\[(.+)\]|(.+))", devices[:end]):
            return found[1] or found[2]
    return f"{vendor}:{device}"


def _number(host: Host, path: str, base: int = 10) -> int:
    try:
        return max(0, int(read_or_empty(host, path), base))
    except ValueError:
        return 0
