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


class _Descendants:
    """Those of a Linux subreaper, which never leave it, so each process is looked at only once.

    psutil would read the status of every process on the machine each time.
    """

    def __init__(self) -> None:
        # By the name and inode in /proc: a pid that is used again has another inode.
        self._known: dict[tuple[str, int], psutil.Process | None] = {}

    def find(self) -> set[psutil.Process]:
        with os.scandir("/proc") as entries:
            present = [(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()]
        known = {key: self._known[key] for key in present if key in self._known}
        if len(known) < len(present):
            verdicts = {int(name): bool(process) for (name, _), process in known.items()}
            for key in set(present).difference(known):
                with suppress(OSError, psutil.Error):  # it has ended, or is hidden from this user
                    pid = int(key[0])
                    known[key] = psutil.Process(pid) if self._is_ours(pid, verdicts) else None
        self._known = known
        return set(filter(None, known.values()))

    def _is_ours(self, pid: int, verdicts: dict[int, bool]) -> bool:
        line, own_pid = [pid], os.getpid()
        while line[-1] not in verdicts:
            try:
                parent = _parent_of(line[-1])
            except OSError:
                if len(line) == 1:
                    raise
                lost = line.pop()
                if _parent_of(line[-1]) == lost:  # it has not ended, so it is another user's
                    verdicts[line[-1]] = False
                continue
            if parent in (0, own_pid):
                verdicts[line[-1]] = parent == own_pid
            else:
                line.append(parent)
        verdicts.update(dict.fromkeys(line, verdicts[line[-1]]))
        return verdicts[pid]


def _parent_of(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        fields = file.read(1024).rpartition(b")")[2].split(maxsplit=2)
    if not fields:
        raise ProcessLookupError(pid)
    return int(fields[1])


class ProcessTree:
    """Everything that this process starts from now on. A runner makes exactly one."""

    def __init__(self, sessions_dir: Path) -> None:
        self.sessions_dir = sessions_dir
        self.root = psutil.Process()
        self._descendants = _Descendants()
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
            self.job = win32job.CreateJobObject(None, "")
            kind = win32job.JobObjectExtendedLimitInformation
            limits = win32job.QueryInformationJobObject(self.job, kind)
            limits["BasicLimitInformation"]["LimitFlags"] |= (
                win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            )
            win32job.SetInformationJobObject(self.job, kind, limits)
            win32job.AssignProcessToJobObject(self.job, win32api.GetCurrentProcess())

    def members(self) -> set[psutil.Process]:
        if sys.platform == "win32":
            import win32job

            found = set()
            kind = win32job.JobObjectBasicProcessIdList
            for pid in win32job.QueryInformationJobObject(self.job, kind):
                with suppress(psutil.Error):
                    found.add(psutil.Process(pid))
            return found - {self.root}
        elif sys.platform == "linux":  # noqa: RET505 (mypy follows only whole platform branches)
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return set()  # the usual answer, without reading all of /proc
            return self._descendants.find()
        else:
            return set(self.root.children(recursive=True)) | started_under(self.sessions_dir)

    def kill(self, spare: Collection[psutil.Process] = ()) -> bool:
        """Spares these processes and their descendants. Returns whether there was any other."""

        def find() -> set[psutil.Process]:
            others = self.members().difference(spare)
            return others - with_descendants(spare) if others else others

        if has_others := bool(find()):
            kill_all(find)
        return has_others
