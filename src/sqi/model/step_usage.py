"""What a step's attempts have shown that its tasks need."""

import math
from functools import lru_cache

from msgspec import Struct

_STEPS_PER_DOUBLING = 8
_MORE = 1.05  # machines of one size report a few megabytes more or less than each other


class MemoryNeed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What decides the workers, and the shares of them, that are large enough. 0 is unknown."""

    least_mb: int = 0  # that a worker must have
    recent_mb: tuple[int, ...] = ()  # what each of the latest few attempts needed
    exhausted_mb: int = 0  # the largest worker that a task has filled
    # The peaks at which the latest tasks filled a worker, less those that one has held since.
    fatal_peaks_mb: tuple[int, ...] = ()
    share_mb: int = 0  # the smallest share, once a task has run out of memory
    growth_count: int = 0  # how often that has grown
    # The latest successes in a row that half of that share would have held, and their highest peak.
    light_count: int = 0
    light_peak_mb: int = 0
    # Some task may be lighter than those that ran out: one has succeeded, or somebody says so.
    may_vary: bool = False


class StepUsage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    memory: MemoryNeed = MemoryNeed()
    # The rest is for `--tasks-per-worker auto`. Each is the most so far, and 0 until it is known.
    peak_memory_mb: int = 0
    peak_gpu_memory_mb: int | None = None
    cpu_seconds: float = 0.0  # of a task that had its worker to itself
    core_count: int = 0  # that such a task kept busy
    leaves_cores_idle: bool = False  # so workers are shared


def rounded_down(megabytes: float) -> int:
    """By less than an eighth. Steps share a class only if their figures are equal."""
    whole = math.floor(megabytes)
    return whole - whole % _spacing(whole)


@lru_cache(maxsize=1024)
def more_than(megabytes: float) -> int:
    """The next round figure that is larger by enough to make a difference."""
    below = rounded_down(megabytes * _MORE)
    return below + _spacing(below)


def _spacing(megabytes: int) -> int:
    return max(1, (1 << megabytes.bit_length()) // (2 * _STEPS_PER_DOUBLING))
