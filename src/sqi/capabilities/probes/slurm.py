"""What Slurm has allocated to the job that this process runs in.

Without its cgroup plugins Slurm enforces nothing, and only the job's variables tell.
"""

import re
from collections.abc import Iterator, Sequence

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import GpuDevice, GpuReport
from sqi.capabilities.probes.gpu_visibility import entries, is_chosen_by_variable
from sqi.capabilities.probes.reading import Reading

_GPU_LISTS = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")  # a step may have fewer than its job
_GPU_COUNT = "SLURM_GPUS_ON_NODE"
_PARTS_OF_GPUS = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
_STEP_TASKS = "SLURM_STEP_TASKS_PER_NODE"


def is_in_job(host: Host) -> bool:
    return bool(host.getenv("SLURM_JOB_ID"))


def allocated_cpus(host: Host) -> Iterator[Reading[int]]:
    if not is_in_job(host):
        return
    if count := _number(host, "SLURM_CPUS_PER_TASK"):
        yield Reading(count, "SLURM_CPUS_PER_TASK")
    if count := _number(host, "SLURM_CPUS_ON_NODE"):
        yield _own_part(host, count, "SLURM_CPUS_ON_NODE")


def allocated_memory_mb(host: Host) -> Iterator[Reading[int]]:
    """A size of 0 is Slurm's word for all of the node's memory."""
    if not is_in_job(host):
        return
    if size_mb := _number(host, "SLURM_MEM_PER_NODE"):
        yield _own_part(host, size_mb, "SLURM_MEM_PER_NODE")
    if size_mb := _number(host, "SLURM_MEM_PER_CPU"):
        for cpus in allocated_cpus(host):
            yield Reading(size_mb * cpus.value, f"SLURM_MEM_PER_CPU times {cpus.source}")
    if (size_mb := _number(host, "SLURM_MEM_PER_GPU")) and (gpus := allocated_gpus(host)).value:
        yield _own_part(host, size_mb * gpus.value, f"SLURM_MEM_PER_GPU times {gpus.source}")


def allocated_gpus(host: Host) -> Reading[int]:
    """How many. The vendors' variables prove nothing, since a job inherits its submitter's."""
    for name in _GPU_LISTS:
        if ids := entries(host.getenv(name) or ""):
            return Reading(len(ids), name)
    if count := _number(host, _GPU_COUNT):
        return Reading(count, _GPU_COUNT)
    for name in _PARTS_OF_GPUS:
        if _number(host, name):
            return Reading(1, name)
    return Reading(0, f"a Slurm job without {', '.join(_GPU_LISTS)} or {_GPU_COUNT}")


def keep_allocated(host: Host, report: GpuReport) -> None:
    """Leave only the job's GPUs in the report."""
    allocated = allocated_gpus(host)
    # A display's integrated GPU is none of Slurm's, and has no number there.
    kept = [gpu for gpu in report.devices if is_chosen_by_variable(host, gpu)] or [
        gpu for gpu in report.devices if not gpu.integrated
    ]
    if len(kept) > allocated.value:  # so neither a cgroup nor a variable has hidden the others
        kept = _listed(host, allocated.source, kept) or kept[: allocated.value]
    for gpu in report.devices:
        if gpu not in kept:
            report.ignore(gpu.label, f"not allocated, by {allocated.source}")
    report.devices = kept


def _listed(host: Host, name: str, devices: Sequence[GpuDevice]) -> list[GpuDevice]:
    ids = entries(host.getenv(name) or "") if name in _GPU_LISTS else []
    return [gpu for index, gpu in enumerate(devices) if str(index) in ids]


def _own_part(host: Host, amount: int, source: str) -> Reading[int]:
    """`srun` may start several workers on a node, and tells each the amount of them all."""
    node = _number(host, "SLURM_NODEID")
    # As in 2(x3),1: two tasks on each of three nodes, and one on the fourth.
    runs = re.findall(r"([0-9]{1,9})(?:\(x([0-9]{1,9})\))?", host.getenv(_STEP_TASKS) or "")
    for task_count, node_count in runs:
        node -= int(node_count or 1)
        if node < 0:
            if int(task_count) > 1:
                return Reading(max(1, amount // int(task_count)), f"{source} over {_STEP_TASKS}")
            break
    return Reading(amount, source)


def _number(host: Host, name: str) -> int:
    """0 if it is unset or no number."""
    text = (host.getenv(name) or "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0
