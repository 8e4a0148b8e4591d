"""GPUs that tasks can use, one record per device."""

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import GpuDevice, GpuReport
from sqi.capabilities.probes.reading import Reading
from sqi.capabilities.probes.slurm import allocated_gpus, is_in_job, keep_allocated

__all__ = ["GpuDevice", "probe_gpus"]


def probe_gpus(host: Host) -> Reading[tuple[GpuDevice, ...]]:
    """The primary one comes first: discrete before integrated, then the one with most memory."""
    allocated = allocated_gpus(host) if is_in_job(host) else None
    if allocated and not allocated.value:
        note = "not looked for, because the job was given none"
        return Reading((), allocated.source, notes=(note,), withholds_more=True)
    if host.system == "darwin":
        from sqi.capabilities.probes.gpu_macos import find_gpus
    elif host.is_windows:
        from sqi.capabilities.probes.gpu_windows import find_gpus
    else:
        from sqi.capabilities.probes.gpu_linux import find_gpus

    report = GpuReport()
    find_gpus(host, report)
    if allocated:
        keep_allocated(host, report)
    devices = sorted(report.devices, key=lambda gpu: (gpu.integrated, -gpu.vram_mb))
    sources = dict.fromkeys([gpu.source for gpu in devices] or report.sources)
    return Reading(
        tuple(devices),
        ", ".join([*sources, allocated.source] if allocated else sources),
        "; ".join(report.problems),
        tuple(report.notes),
        withholds_more=allocated is not None,
    )
