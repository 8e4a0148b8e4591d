"""Into how many equal shares a worker is divided, for tasks that would each take all of it."""

import math
from collections.abc import Mapping, Sequence

from sqi.model.matching import requirements as names
from sqi.model.matching.offer import Offer
from sqi.model.matching.requirements import Sharing
from sqi.model.profile import Gpu


def share_count(sharing: Sharing, stated: Mapping[str, float], offer: Offer) -> int:
    """As many as are asked for, or fewer where a share would lack what one task needs."""
    most = [sharing.task_count or offer.amounts[names.VCPU] // sharing.core_count]
    most += [offer.amounts.get(name, 0) // it for name, it in stated.items() if name != names.GPU]
    if sharing.memory_mb and (all_memory_mb := offer.amounts.get(names.MEMORY_MIB)):
        most.append(all_memory_mb // sharing.memory_mb)
    return max(1, int(min(most)))


def gpu_place_count(sharing: Sharing, gpus: Sequence[Gpu], least_vram_mb: float) -> float:
    """How many tasks these GPUs hold between them, if each task uses one."""
    each: float = sharing.tasks_per_gpu or math.inf
    if needed_mb := max(least_vram_mb, sharing.gpu_memory_mb):
        each = min(each, max(1, min(gpu.vram_mb for gpu in gpus) // needed_mb))
    return each * len(gpus)
