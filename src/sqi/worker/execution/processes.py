"""Finding and ending every process that a task started, however it detached itself.

On Linux the runner and the agent are subreapers, so an orphan stays their descendant. On Windows
the runner's job object holds the whole tree and kills it when the runner ends. Where neither
applies (macOS, or a restart after both were killed) a process is known by the session folder that
its environment names, and on Linux also by a mark that it keeps when it clears its environment.
"""

import ctypes
import hashlib
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_PR_GET_CHILD_SUBREAPER = 37
_KILL_TIMEOUT_S = 2.0  # a process stuck on a dead mount cannot die, and must not hold us


def adopt_orphans() -> None:
    """Have orphaned descendants become children of this process, where the system can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def adopted_orphans(own_pids: Collection[int]) -> list[psutil.Process]:
    """The children that came through `adopt_orphans`, given those that we started ourselves."""
    orphans: list[psutil.Process] = []
    if sys.platform == "linux":
        is_subreaper = ctypes.c_int()
        ctypes.CDLL(None).prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(is_subreaper))
        for child in psutil.Process().children() if is_subreaper.value else ():
            with suppress(OSError):
                # A child in our own session was left by whatever started the worker.
                if child.pid not in own_pids and os.getsid(child.pid) != os.getsid(0):
                    orphans.append(child)
    return orphans


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.update([process, *process.children(recursive=True)])
    return found


def hide_from_process_list(secret: str) -> None:
    """Overwrite a secret in this process's command line, which every user can read. Linux only."""
    if sys.platform == "linux" and secret:
        with suppress(OSError, ValueError):
            fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
            start, end = map(int, fields[45:47])  # arg_start and arg_end in proc(5)
            if 0 < start < end:
                text = os.fsencode(secret)
                line = ctypes.string_at(start, end - start).replace(text, b"*" * len(text))
                ctypes.memmove(start, line, len(line))


def _mark_of(sessions_dir: Path) -> int:
    return 2**62 + int.from_bytes(hashlib.sha256(os.fsencode(sessions_dir)).digest()[:7])


def started_under(sessions_dir: Path) -> set[psutil.Process]:
    """The processes of the OpenJD sessions in this folder."""
    marked = []
    mark = b" %d " % _mark_of(sessions_dir)
    for process in psutil.process_iter():
        with suppress(OSError):
            if sys.platform == "linux" and mark in Path(f"/proc/{process.pid}/limits").read_bytes():
                marked.append(process)
        with suppress(psutil.Error, OSError):
            if Path(process.environ().get("OPENJD_SESSION_WORKING_DIR", "")).parent == sessions_dir:
                marked.append(process)
    return with_descendants(marked) - {psutil.Process()}


def kill_all(find: Callable[[], Collection[psutil.Process]]) -> None:
    """Kill what `find` returns, and repeat until none is alive, since they may fork meanwhile."""
    deadline = time.monotonic() + _KILL_TIMEOUT_S
    while found := find():
        any_alive = any(map(is_alive, found))
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        if not any_alive or time.monotonic() > deadline:
            return
        time.sleep(0.005)


class ProcessTree:
    """Everything that this process starts from now on. A runner makes exactly one."""

    def __init__(self, sessions_dir: Path) -> None:
        self.sessions_dir = sessions_dir
        self.root = psutil.Process()
        adopt_orphans()
        if sys.platform == "linux":
            # This limit is inherited like any other, but Linux has not enforced it since 2.4.
            with suppress(psutil.Error, OSError, ValueError):  # the site has set a hard limit
                hard_limit = self.root.rlimit(psutil.RLIMIT_LOCKS)[1]
                self.root.rlimit(psutil.RLIMIT_LOCKS, (_mark_of(sessions_dir), hard_limit))
        if sys.platform == "win32":
            import win32api
            import win32job

            # Ours is the only handle, so the job closes with this process.
            self._job = win32job.CreateJobObject(None, "")
            kind = win32job.JobObjectExtendedLimitInformation
            limits = win32job.QueryInformationJobObject(self._job, kind)
            limits["BasicLimitInformation"]["LimitFlags"] |= (
                win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            )
            win32job.SetInformationJobObject(self._job, kind, limits)
            win32job.AssignProcessToJobObject(self._job, win32api.GetCurrentProcess())

    def members(self) -> set[psutil.Process]:
        if sys.platform == "win32":
            import win32job

            found = set()
            kind = win32job.JobObjectBasicProcessIdList
            for pid in win32job.QueryInformationJobObject(self._job, kind):
                with suppress(psutil.Error):
                    found.add(psutil.Process(pid))
            return found - {self.root}
        elif sys.platform == "linux":  # noqa: RET505 (mypy follows only whole platform branches)
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return set()  # the usual answer, without reading all of /proc
            return set(self.root.children(recursive=True))
        else:
            return set(self.root.children(recursive=True)) | started_under(self.sessions_dir)

    def kill(self, spare: Collection[psutil.Process] = ()) -> None:
        kill_all(lambda: self.members() - with_descendants(spare))

    def reap(self, except_pid: int | None = None) -> None:
        """Collect dead orphans. The exit status of `except_pid` is left for its owner."""
        if sys.platform == "linux":
            with suppress(ChildProcessError):
                while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    if dead.si_pid == except_pid:
                        return
                    os.waitpid(dead.si_pid, os.WNOHANG)
