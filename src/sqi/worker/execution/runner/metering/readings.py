"""What one look at a process tree shows, and how to look on any system."""

import sys
import time
from contextlib import suppress
from typing import Protocol

import psutil
from msgspec import Struct

from sqi.worker.execution.processes import ProcessTree

if sys.platform == "win32":
    import pywintypes
    import win32job
else:
    import resource


class Reading(Struct, gc=False):
    """One process."""

    cpu_s: float
    children_cpu_s: float  # of those that it has waited for
    resident_bytes: int
    peak_bytes: int
    mapped_bytes: int = 0  # the resident part that is files or shared memory
    is_fork: bool = False  # it runs its parent's program still, and shares its pages
    waits_ns: dict[str, int] = {}  # how long each thread has waited for a core, by its id


Readings = dict[int, Reading]  # by pid


class ResourceUsage(Protocol):
    """As `os.wait4` gives it."""

    @property
    def ru_maxrss(self) -> int: ...
    @property
    def ru_minflt(self) -> int: ...


class Reader:
    """Through psutil and the job object. Linux has a subclass that is cheaper and tells more."""

    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._job_peak_bytes = 0

    def read(self) -> Readings:
        readings = {}
        for process in self._tree.members():
            with suppress(psutil.Error, OSError), process.oneshot():
                times, memory = process.cpu_times(), process.memory_info()
                readings[process.pid] = Reading(
                    times.user + times.system,
                    times.children_user + times.children_system,
                    memory.rss,
                    getattr(memory, "peak_wset", memory.rss),
                )
        return readings

    def forget_peak(self, pid: int) -> bool:
        """Have the process's peak start again from its present size, if the system can."""
        return False

    def without_shared_pages(self, readings: Readings) -> int | None:
        """The processes' memory with what forks share counted once, if the system tells it."""
        return None

    def total_cpu_s(self, readings: Readings) -> float:
        """Of all that the tree has ever held, as far as the system has kept count."""
        if sys.platform == "win32":
            with suppress(pywintypes.error):
                kind = win32job.JobObjectBasicAccountingInformation
                counts = win32job.QueryInformationJobObject(self._tree.job, kind)
                ticks: int = counts["TotalUserTime"] + counts["TotalKernelTime"]  # of 100 ns
                return ticks / 1e7 - time.process_time()  # the runner is in its job
            return 0.0
        else:  # noqa: RET505 (mypy follows only whole platform branches)
            reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
            total_s = reaped.ru_utime + reaped.ru_stime
            for reading in readings.values():
                total_s += reading.cpu_s + reading.children_cpu_s
            return total_s

    def reaped_peak_bytes(self, usage: ResourceUsage, may_estimate: bool) -> int:
        """The peak of the largest among a process that has ended and those it waited for."""
        return usage.ru_maxrss  # macOS counts in bytes

    def new_record_bytes(self) -> int:
        """On Windows, the most that a process has ever had, if that is new since the last call."""
        record_bytes = 0
        if sys.platform == "win32":
            with suppress(pywintypes.error, psutil.Error):
                kind = win32job.JobObjectExtendedLimitInformation
                limits = win32job.QueryInformationJobObject(self._tree.job, kind)
                if (peak_bytes := limits["PeakProcessMemoryUsed"]) > self._job_peak_bytes:
                    self._job_peak_bytes = peak_bytes
                    if peak_bytes > self._tree.root.memory_info().peak_pagefile:
                        record_bytes = peak_bytes
        return record_bytes
