"""GPUs on macOS. One that Metal does not offer is of no use to a task."""

from msgspec import Struct

from sqi.capabilities.host import Host
from sqi.capabilities.native.isolation import DriverError, ask
from sqi.capabilities.probes.gpu_device import AMD, APPLE, INTEL, NVIDIA, GpuDevice, GpuReport

LIBRARIES = (
    "/System/Library/Frameworks/Metal.framework/Metal",
    "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics",
    "/usr/lib/libobjc.A.dylib",
)
_SOURCE = "Metal"


class _Device(Struct, frozen=True):
    name: str
    memory_bytes: int  # what Metal advises one program to stay within
    integrated: bool


def find_gpus(host: Host, report: GpuReport) -> None:
    if not host.is_running:
        report.sources.append("not looked for in an image")
        return
    report.sources.append(_SOURCE)
    try:
        devices: list[_Device] = ask(list[_Device], "metal", *map(host.local_path, LIBRARIES))
    except DriverError as error:
        report.problems.append(f"Metal failed: {error}")
        return
    # Metal's order follows the displays.
    for index, device in enumerate(sorted(devices, key=lambda device: device.name)):
        if "paravirtual" in device.name.lower():
            report.ignore(device.name, "a virtual adapter")
            continue
        vendor = next((name for name in (APPLE, AMD, INTEL, NVIDIA) if name in device.name), "")
        vram_mb = device.memory_bytes // 2**20 if vendor == APPLE or not device.integrated else 0
        report.devices.append(
            GpuDevice(f"metal-{index}", vendor, device.name, vram_mb, device.integrated, _SOURCE)
        )
