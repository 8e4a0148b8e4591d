"""One attempt's CPU time and peak memory, over every process in the runner's tree.

The system's own counts cover what has ended, however briefly it ran. Samples add what it does not
count: the sum of processes that run side by side. A daemon that was there before the attempt
counts by the difference that the attempt made.
"""

import sys
import time
from typing import NamedTuple

from sqi.model.attempt_usage import AttemptUsage
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.metering.linux import LinuxReader
from sqi.worker.execution.runner.metering.out_of_memory import KillWatch, MemoryGroup
from sqi.worker.execution.runner.metering.readings import Reader, Readings, ResourceUsage

_MIN_INTERVAL_S = 0.05  # at first, and while memory grows
_MAX_INTERVAL_S = 1.0
_REST_PER_WORK = 50  # so that a tree of thousands is sampled less often
_SIGNIFICANT = 0.05  # of a size: growth that is worth following, sharing worth measuring
_BRIEF_S = 1.0  # so short a run is told better by its page faults than by the few samples
_WINDOWS_SHORTAGES = {
    0xC0000017: "STATUS_NO_MEMORY",
    0xC000012D: "STATUS_COMMITMENT_LIMIT",
    0xC00001AD: "STATUS_FATAL_MEMORY_EXHAUSTION",
    0x8007000E: "E_OUTOFMEMORY",
}


class Measured(NamedTuple):
    usage: AttemptUsage
    out_of_memory_cause: str  # empty unless the task failed for want of memory


class Meter:
    """A runner has one. Its attempts follow each other: `begin`, any `sample`s, then `end`."""

    def __init__(self, tree: ProcessTree) -> None:
        is_linux = sys.platform == "linux"
        self._reader = LinuxReader(tree) if is_linux else Reader(tree)
        self._watch = KillWatch(MemoryGroup.of("self")) if is_linux else None
        self._last: Readings = {}
        self._shared_pages_due_at = 0.0
        self.begin()

    def begin(self) -> None:
        now = self._began_at = time.monotonic()
        self._interval_s = _MIN_INTERVAL_S
        self._due_at = now + _MIN_INTERVAL_S
        daemons = self._daemons = self._read()
        self._last = daemons
        self._cpu_before_s = self._reader.total_cpu_s(daemons)
        self._sampled_cpu_s = self._sampled_s = 0.0
        self._waited_ns = 0
        self._peak_bytes = self._reaped_peak_bytes = self._used_bytes = 0
        self._old_peaks = {
            pid: reading.peak_bytes
            for pid, reading in daemons.items()
            if not self._reader.forget_peak(pid)
        }
        self._reader.new_record_bytes()
        if daemons:
            self._note_total(daemons, now)
        if self._watch:
            self._watch.begin(now, self._used_bytes)

    def next_sample_in_s(self) -> float:
        return max(0.0, self._due_at - time.monotonic())

    def sample(self) -> None:
        """Does nothing until a sample is due."""
        now = time.monotonic()
        if now < self._due_at:
            return
        cpu_before_s, used_before_bytes = time.thread_time(), self._used_bytes
        readings = self._read()
        cost_s = time.thread_time() - cpu_before_s
        self._take_in(readings, now, look_for_kills=True)
        is_growing = self._used_bytes > used_before_bytes * (1 + _SIGNIFICANT)
        self._interval_s = (
            _MIN_INTERVAL_S if is_growing else min(_MAX_INTERVAL_S, 2 * self._interval_s)
        )
        self._due_at = now + max(self._interval_s, _REST_PER_WORK * cost_s)

    def note_reaped(self, pid: int, usage: ResourceUsage) -> None:
        is_daemon = pid in self._daemons
        may_estimate = not is_daemon and time.monotonic() - self._began_at < _BRIEF_S
        peak_bytes = self._reader.reaped_peak_bytes(usage, may_estimate)
        # A daemon's figure may be that of an earlier attempt.
        if not is_daemon or (self._watch and peak_bytes > self._old_peaks.get(pid, 0)):
            self._reaped_peak_bytes = max(self._reaped_peak_bytes, peak_bytes)

    def end(self, exit_code: int | None) -> Measured:
        """`exit_code` is that of the action which decided the result, or None if it has none."""
        now = time.monotonic()
        readings = self._read()
        if readings or exit_code:
            self._take_in(readings, now, look_for_kills=bool(exit_code))
        # What has ended ran beside any daemon that was there throughout.
        steady_bytes = 0
        for pid, reading in readings.items():
            if before := self._daemons.get(pid):
                steady_bytes = max(steady_bytes, min(before.resident_bytes, reading.resident_bytes))
        peak_bytes = max(
            self._peak_bytes,
            self._reaped_peak_bytes + steady_bytes,
            self._reader.new_record_bytes(),
        )
        # The system loses count of a process that nobody waits for, though samples have seen it.
        cpu_s = max(self._reader.total_cpu_s(readings) - self._cpu_before_s, self._sampled_cpu_s)
        run_s = now - self._began_at
        # A thread's waits are forgotten when it ends, so the time that was sampled stands for all.
        wait_s = self._waited_ns / 1e9 * run_s / self._sampled_s if self._sampled_s else 0.0
        usage = AttemptUsage(
            run_seconds=round(run_s, 6),
            cpu_seconds=round(cpu_s, 6),
            cpu_wait_seconds=round(wait_s, 6),
            peak_memory_mb=max(1, -(-peak_bytes // 2**20)),
        )
        return Measured(usage, self._shortage(exit_code, usage, now) if exit_code else "")

    def _read(self) -> Readings:
        readings = self._reader.read()
        if self._watch:
            for pid in readings:
                if pid not in self._last:
                    self._watch.expose(pid)
        return readings

    def _take_in(self, readings: Readings, now: float, look_for_kills: bool) -> None:
        for pid, reading in readings.items():
            last = self._last.get(pid)
            self._sampled_cpu_s += max(0.0, reading.cpu_s - (last.cpu_s if last else 0.0))
            for thread, wait_ns in reading.waits_ns.items():
                self._waited_ns += max(0, wait_ns - (last.waits_ns.get(thread, 0) if last else 0))
            self._sampled_s = now - self._began_at
            if reading.peak_bytes > self._old_peaks.get(pid, 0):
                self._peak_bytes = max(self._peak_bytes, reading.peak_bytes)
        self._note_total(readings, now)
        if self._watch and look_for_kills:
            self._watch.look(now, self._used_bytes, self._has_daemon_died(readings))
            if readings:
                self._watch.follow(max(readings, key=lambda pid: readings[pid].resident_bytes))
        self._last = readings

    def _has_daemon_died(self, readings: Readings) -> bool:
        """Whether the largest has, since the last sample. A zombie has no memory."""
        if not self._daemons:
            return False
        pid = max(self._daemons, key=lambda pid: self._daemons[pid].resident_bytes)
        before, after = self._last.get(pid), readings.get(pid)
        return bool(before and before.resident_bytes) and not (after and after.resident_bytes)

    def _note_total(self, readings: Readings, now: float) -> None:
        own_bytes = forked_bytes = mapped_bytes = 0
        for reading in readings.values():
            # Copies of one program map the same files, which are in memory once.
            mapped_bytes = max(mapped_bytes, reading.mapped_bytes)
            own_bytes += reading.resident_bytes - reading.mapped_bytes
            if reading.is_fork:
                forked_bytes += reading.resident_bytes - reading.mapped_bytes
        total_bytes = self._used_bytes = own_bytes + mapped_bytes
        if total_bytes <= self._peak_bytes:
            return
        if len(readings) > 1 and forked_bytes > _SIGNIFICANT * total_bytes:
            total_bytes -= forked_bytes
            # To tell what is shared the kernel walks every page, at some milliseconds a GiB.
            if now >= self._shared_pages_due_at:
                cpu_before_s = time.thread_time()
                total_bytes = max(total_bytes, self._reader.without_shared_pages(readings) or 0)
                cost_s = time.thread_time() - cpu_before_s
                self._shared_pages_due_at = now + _REST_PER_WORK * cost_s
        self._peak_bytes = max(self._peak_bytes, total_bytes)

    def _shortage(self, exit_code: int, usage: AttemptUsage, now: float) -> str:
        start = f"ran out of memory at {usage.peak_memory_mb:,} MiB"
        if self._watch and self._watch.had_victim(now, exit_code, usage.peak_memory_mb << 20):
            return f"{start}, and the system killed it"
        if status := _WINDOWS_SHORTAGES.get(exit_code & 0xFFFFFFFF):
            return f"{start} ({status})"
        return ""
