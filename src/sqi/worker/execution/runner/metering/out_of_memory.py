"""Tells whether Linux killed one of an attempt's processes for want of memory.

The kernel counts its kills for each control group, and names the victim only in a log that few
may read. A worker's tasks share one group, so a kill is put down to the task that lost, at that
moment, about as much memory as the kill set free. The kernel takes the largest process, so a task
that merely ends beside a victim has less than half of what is free afterwards.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from sqi.capabilities.probes.cgroup import group_folders
from sqi.capabilities.real_host import RealHost
from sqi.worker.execution.runner.metering.linux import number_in, read_file, write_file

# Thousandths of all memory, which the kernel adds to a process's size when it chooses a victim.
_RUNNER_HANDICAP = 300
_TASK_HANDICAP = 100  # on top of the runner's
_MAX_SCORE = 1000

_RECOUNT_S = 0.2  # how old a count an attempt may start from, so that empty tasks read none
_PROMPT_END_S = 3.0  # a task that ends this soon after a kill may have had a victim nobody saw
_SHARE_OF_FREED = 0.5
_SHARE_OF_FREED_AFTER_SIGKILL = 0.1
_SIGKILL_CODES = (-9, 137)  # the second is how a shell passes it on


def shield_agent() -> None:
    """Have the kernel kill this runner or its tasks before the agent. Call it while still root."""
    if sys.platform == "linux":
        _raise_score("self", _score_of("self") + _RUNNER_HANDICAP)


def _score_of(pid: str) -> int:
    return int(read_file(f"/proc/{pid}/oom_score_adj") or 0)


def _raise_score(pid: str, score: int) -> None:
    if score > _score_of(pid):
        write_file(f"/proc/{pid}/oom_score_adj", b"%d" % min(score, _MAX_SCORE))


class MemoryGroup:
    """A process's control group, or the whole machine where groups count no kills."""

    def __init__(self, folders: Iterable[tuple[str, bool]], proc: str = "/proc") -> None:
        """`folders` are the group's and its ancestors', each with whether it is of version 2."""
        self._folders = list(folders)
        self._proc = proc
        counters = (
            f"{folder}/{'memory.events' if is_unified else 'memory.oom_control'}"
            for folder, is_unified in self._folders
        )
        self.counter = next(
            (path for path in counters if number_in(read_file(path), b"oom_kill") is not None),
            f"{proc}/vmstat",
        )
        self._kill_count = 0
        self.count_new_kills()

    @classmethod
    def of(cls, pid: str) -> "MemoryGroup":
        return cls(group_folders(RealHost(), "memory", pid))

    def count_new_kills(self) -> int:
        before = self._kill_count
        self._kill_count = number_in(read_file(self.counter), b"oom_kill") or before
        return self._kill_count - before

    def free_bytes(self) -> int:
        """What could be had now, under the tightest limit."""
        free = [(number_in(read_file(f"{self._proc}/meminfo"), b"MemAvailable") or 0) * 1024]
        for folder, is_unified in self._folders:
            stat = read_file(f"{folder}/memory.stat")
            if is_unified:
                limit = read_file(f"{folder}/memory.max").strip()
                limit_bytes = int(limit) if limit.isdigit() else None
            else:
                limit_bytes = number_in(stat, b"hierarchical_memory_limit")
            if limit_bytes is not None:
                names = (b"anon", b"shmem") if is_unified else (b"total_rss", b"total_shmem")
                free.append(limit_bytes - sum(number_in(stat, name) or 0 for name in names))
        return max(0, min(free))


@dataclass
class _Kill:
    group: MemoryGroup
    count: int
    noticed_at: float
    used_before_bytes: int
    used_after_bytes: int
    freed_bytes: int
    has_daemon_died: bool


class KillWatch:
    def __init__(self, group: MemoryGroup) -> None:
        self._groups = [group]
        self._membership = read_file("/proc/self/cgroup")
        self._followed = {self._membership}
        self._task_score = _score_of("self") + _TASK_HANDICAP
        self._counted_at = -_RECOUNT_S
        self._kills: list[_Kill] = []
        self._unsettled: list[_Kill] = []
        self._used_bytes = 0

    def begin(self, now: float, used_bytes: int) -> None:
        del self._groups[1:]
        self._followed = {self._membership}
        self._kills, self._unsettled = [], []
        self._used_bytes = used_bytes
        if now - self._counted_at >= _RECOUNT_S:
            self._counted_at = now
            self._groups[0].count_new_kills()

    def expose(self, pid: int) -> None:
        """Have the kernel kill this process of a task before the runner."""
        _raise_score(str(pid), self._task_score)

    def follow(self, pid: int) -> None:
        """Watch this process's group too, since a task may have moved it to one of its own."""
        membership = read_file(f"/proc/{pid}/cgroup")
        if membership and membership not in self._followed:
            self._followed.add(membership)
            group = MemoryGroup.of(str(pid))
            if all(group.counter != known.counter for known in self._groups):
                self._groups.append(group)

    def look(self, now: float, used_bytes: int, has_daemon_died: bool = False) -> None:
        # A kill is counted before its victim has let go of its memory, so look at each twice.
        for kill in self._unsettled:
            if used_bytes < kill.used_after_bytes:
                kill.used_after_bytes = used_bytes
                kill.freed_bytes = max(kill.freed_bytes, kill.group.free_bytes())
            kill.has_daemon_died |= has_daemon_died
        before_bytes = max(self._used_bytes, used_bytes)
        self._unsettled = [
            _Kill(group, count, now, before_bytes, used_bytes, group.free_bytes(), has_daemon_died)
            for group in self._groups
            if (count := group.count_new_kills())
        ]
        self._kills += self._unsettled
        self._counted_at, self._used_bytes = now, used_bytes

    def had_victim(self, now: float, exit_code: int | None, peak_bytes: int) -> bool:
        for kill in self._kills:
            before_bytes, share = kill.used_before_bytes, _SHARE_OF_FREED
            if now - kill.noticed_at < _PROMPT_END_S:
                before_bytes = max(before_bytes, peak_bytes)
                if exit_code in _SIGKILL_CODES:
                    share = _SHARE_OF_FREED_AFTER_SIGKILL
            lost_bytes = before_bytes - kill.used_after_bytes
            if kill.has_daemon_died or lost_bytes > share * kill.freed_bytes / kill.count:
                return True
        return False
