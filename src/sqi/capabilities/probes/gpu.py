"""GPUs that tasks can use, one record per device."""

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import GpuDevice, GpuReport
from sqi.capabilities.probes.reading import Reading

__all__ = ["GpuDevice", "probe_gpus"]


def probe_gpus(host: Host) -> Reading[tuple[GpuDevice, ...]]:
    """The primary one comes first: discrete before integrated, then the one with most memory."""
    if host.system == "darwin":
        from sqi.capabilities.probes.gpu_macos import find_gpus
    elif host.is_windows:
        from sqi.capabilities.probes.gpu_windows import find_gpus
    else:
        from sqi.capabilities.probes.gpu_linux import find_gpus

    report = GpuReport()
    find_gpus(host, report)
    devices = sorted(report.devices, key=lambda gpu: (gpu.integrated, -gpu.vram_mb))
    sources = dict.fromkeys([gpu.source for gpu in devices] or report.sources)
    return Reading(
        tuple(devices), ", ".join(sources), "; ".join(report.problems), tuple(report.notes)
    )
