"""GPUs on Windows: NVML for NVIDIA's, DXGI for the rest, and the registry if DXGI fails."""

import re
from collections.abc import Iterator

from msgspec import Struct

from sqi.capabilities.host import Host
from sqi.capabilities.native.isolation import DriverError, ask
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
from sqi.capabilities.probes.reading import exists

DISPLAY_CLASS_KEY = (
    r"HKLM\SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
)
_SMALLEST_CARD_MB = 1024
# Windows flags an integrated GPU only beside a discrete one, so the rest are told by name.
_INTEGRATED_NAME = re.compile(
    r"^(?!.*\b(RX|Pro|[AB][0-9]{3}M?)\b).*\bGraphics\b|Radeon\S* [0-9]{3}M"
)


class Adapter(Struct, frozen=True):
    """In the form that `native.dxgi` gives."""

    name: str
    vendor_id: int
    memory_bytes: int = 0
    virtual: bool = False
    integrated: bool = False
    address: str = ""
    source: str = "DXGI"


def find_gpus(host: Host, report: GpuReport) -> None:
    if not host.is_running:
        report.sources.append("not looked for in an image")
        return
    gpus: dict[str, dict[str, GpuDevice]] = {vendor: {} for vendor in PCI_VENDORS.values()}
    cards = []
    for index, adapter in enumerate(_adapters(host, report)):
        vendor = PCI_VENDORS.get(adapter.vendor_id)
        name = adapter.address or f"adapter-{index}"
        if adapter.virtual:
            report.ignore(adapter.name, "a virtual adapter")
        elif vendor is None:
            report.ignore(adapter.name, why_not_a_gpu(adapter.vendor_id))
        elif name in gpus[vendor]:
            report.ignore(adapter.name, f"a second entry for the card at {name}")
        else:
            gpus[vendor][name] = _gpu(name, vendor, adapter)
            if vendor == NVIDIA:
                cards.append(_card(adapter))
    add_nvidia(host, report, nvml_path(host), cards)
    report.devices += visible_amd(host, report, list(gpus[AMD].values()), {})
    report.devices += visible_intel(host, report, list(gpus[INTEL].values()))


def _gpu(name: str, vendor: str, adapter: Adapter) -> GpuDevice:
    vram_mb = adapter.memory_bytes // 2**20
    integrated = (
        adapter.integrated
        or 0 < vram_mb < _SMALLEST_CARD_MB
        or bool(_INTEGRATED_NAME.search(adapter.name))
    )
    vram_mb = 0 if integrated else vram_mb
    return GpuDevice(name, vendor, adapter.name, vram_mb, integrated, adapter.source)


def _card(adapter: Adapter) -> Card:
    return Card(
        adapter.address, adapter.name, memory_bytes=adapter.memory_bytes, source=adapter.source
    )


def _adapters(host: Host, report: GpuReport) -> list[Adapter]:
    try:
        adapters: list[Adapter] = ask(list[Adapter], "dxgi")
    except DriverError as error:
        report.sources.append("the registry")
        adapters = list(_registry_adapters(host, report))
        if any(adapter.vendor_id in PCI_VENDORS for adapter in adapters):
            report.problems.append(f"the registry may list removed cards, and DXGI failed: {error}")
        else:
            report.notes.append(f"DXGI failed: {error}")
    else:
        report.sources.append("DXGI")
    return adapters


def _registry_adapters(host: Host, report: GpuReport) -> Iterator[Adapter]:
    # The subkeys that are not numbers, such as Properties, refuse to be read.
    for number in filter(str.isdecimal, host.registry_subkeys(DISPLAY_CLASS_KEY)):
        key = rf"{DISPLAY_CLASS_KEY}\{number}"
        try:
            values = {name.lower(): value for name, value in host.registry_values(key).items()}
        except OSError as error:
            report.ignore(key, f"cannot read it: {error.strerror}")
            continue
        on_pci = re.search(r"pci\\ven_([0-9a-f]{4})", str(values.get("matchingdeviceid")).lower())
        # The older HardwareInformation.MemorySize stops at 4 GiB.
        size = values.get("hardwareinformation.qwmemorysize")
        if isinstance(size, bytes):
            size = int.from_bytes(size[:8], "little")
        yield Adapter(
            str(values.get("driverdesc", key)),
            int(on_pci[1], 16) if on_pci else 0,
            size if isinstance(size, int) else 0,
            virtual=on_pci is None,
            source=key,
        )


def nvml_path(host: Host) -> str:
    system = host.getenv("SystemRoot") or r"C:\Windows"
    programs = host.getenv("ProgramW6432") or r"C:\Program Files"
    paths = (rf"{system}\System32\nvml.dll", rf"{programs}\NVIDIA Corporation\NVSMI\nvml.dll")
    return next((host.local_path(path) for path in paths if exists(host, path)), "")
