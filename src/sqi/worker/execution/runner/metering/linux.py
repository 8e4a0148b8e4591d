"""Reads a process tree from /proc, without listing the processes of the whole machine."""

import mmap
import os
import re
import sys

from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.metering.readings import Reader, Reading, Readings, ResourceUsage

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_COUNTER_ERROR_BYTES = 4 * 2**20  # the kernel counts resident pages in batches


def read_file(path: str) -> bytes:
    """A kernel file, or empty: the process may be gone, and the file may be of a later kernel."""
    content = b""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            while piece := os.read(descriptor, 16384):
                content += piece
        finally:
            os.close(descriptor)
    except OSError:
        return b""
    return content


def write_file(path: str, content: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY)
        try:
            os.write(descriptor, content)
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return True


def number_in(content: bytes, name: bytes) -> int | None:
    """From a line such as `VmHWM:  12 kB` or `oom_kill 3`."""
    found = re.search(rb"\n%b:?\s+(\d+)" % name, b"\n" + content)
    return int(found[1]) if found else None


def _bytes_in(content: bytes, name: bytes) -> int:
    return (number_in(content, name) or 0) * 1024


def _threads_of(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def _wait_ns(pid: int, thread: str) -> int:
    fields = read_file(f"/proc/{pid}/task/{thread}/schedstat").split()
    return int(fields[1]) if fields else 0


class LinuxReader(Reader):
    def __init__(self, tree: ProcessTree) -> None:
        super().__init__(tree)
        self._pid = os.getpid()
        self._lists_children = os.path.exists(f"/proc/{self._pid}/task/{self._pid}/children")
        self._own_peak_bytes = 0
        self._ticks_per_s = 100
        if sys.platform == "linux":
            self._ticks_per_s = os.sysconf("SC_CLK_TCK")

    def read(self) -> Readings:
        if sys.platform == "linux":
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return {}
        readings = {}
        address_spaces: dict[int, list[bytes]] = {}
        for pid, threads in self._descendants():
            fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            if len(fields) < 26:
                continue
            reading = readings[pid] = Reading(
                (int(fields[11]) + int(fields[12])) / self._ticks_per_s,
                (int(fields[13]) + int(fields[14])) / self._ticks_per_s,
                resident_bytes=0,
                peak_bytes=0,
                is_fork=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
                waits_ns={it: _wait_ns(pid, it) for it in threads},
            )
            # Between vfork and exec, a child shows its parent's memory as its own.
            address_spaces[pid] = fields[20:26]
            if address_spaces[pid] != address_spaces.get(int(fields[1])):
                status = read_file(f"/proc/{pid}/status")
                reading.resident_bytes = _bytes_in(status, b"VmRSS")
                reading.peak_bytes = _bytes_in(status, b"VmHWM")
                reading.mapped_bytes = _bytes_in(status, b"RssFile")
                reading.mapped_bytes += _bytes_in(status, b"RssShmem")
        return readings

    def _descendants(self) -> list[tuple[int, list[str]]]:
        """With their threads. Parents first, so a child that is reaped meanwhile counts once."""
        if not self._lists_children:
            return sorted((it.pid, _threads_of(it.pid)) for it in self._tree.members())
        found = [(self._pid, _threads_of(self._pid))]
        for pid, threads in found:
            for thread in threads:
                children = map(int, read_file(f"/proc/{pid}/task/{thread}/children").split())
                found += ((it, _threads_of(it)) for it in children)
        return found[1:]

    def forget_peak(self, pid: int) -> bool:
        return write_file(f"/proc/{pid}/clear_refs", b"5")

    def without_shared_pages(self, readings: Readings) -> int:
        total_bytes = max(reading.mapped_bytes for reading in readings.values())
        for pid, reading in readings.items():
            if reading.resident_bytes:
                rollup = read_file(f"/proc/{pid}/smaps_rollup")
                total_bytes += _bytes_in(rollup, b"Pss_Anon" if b"Pss_Anon" in rollup else b"Pss")
        return total_bytes

    def reaped_peak_bytes(self, usage: ResourceUsage, may_estimate: bool) -> int:
        # A child starts out with the runner's own peak, so only a higher figure is the child's.
        peak_bytes = usage.ru_maxrss * 1024
        if peak_bytes > self._own_peak_bytes:
            status = read_file("/proc/self/status")
            self._own_peak_bytes = _bytes_in(status, b"VmHWM") + _COUNTER_ERROR_BYTES
        if peak_bytes > self._own_peak_bytes:
            return peak_bytes
        return min(peak_bytes, usage.ru_minflt * mmap.PAGESIZE) if may_estimate else 0
