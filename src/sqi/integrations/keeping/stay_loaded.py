"""Runs inside an application: takes the keeper's next task, if the loaded scene is still good.

keeper.py writes each task's order to the application's input, and reads the lines printed here.
"""

import json
import os
import re
import sys
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

MIB = 1024 * 1024
LEAST_GROWTH_MIB = 512


def say(*lines: str) -> None:
    """Print whole lines, although the application may have left its own last one unfinished."""
    text = "".join("\n" + re.sub(r"[\r\n]", " ", line) for line in lines) + "\n"
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()


def mark_of(path: str) -> "tuple[int, ...]":
    """Something that changes with the file. It is opened, since NFS may answer stat from memory."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
    except (OSError, ValueError):
        return ()
    try:
        status = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def memory_mib() -> int:
    """What this process holds in memory. On macOS, the most that it has held."""
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS; the working set is third
        own = ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(own, counters, ctypes.sizeof(counters))
        return int(counters[2]) // MIB
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") // MIB
    except OSError:
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak // (MIB if sys.platform == "darwin" else 1024)


def allowed_growth_mib(first_mib: int, allotted_mib: int) -> int:
    allowed = max(first_mib // 2, LEAST_GROWTH_MIB)
    return min(allowed, allotted_mib // 4) if allotted_mib else allowed


class Stay:
    """Make this before the scene is loaded."""

    def __init__(self, scene_file: str) -> None:
        self.is_wanted = bool(os.environ.pop("SQI_STAY_LOADED", ""))
        self._started_ns = int(time.time() * 1e9)
        self._marks: dict[str, tuple[int, ...] | None] = {scene_file: mark_of(scene_file)}
        self._first_mib = 0
        if self.is_wanted:
            # So that neither a script nor a renderer takes an order, or waits for one.
            self._orders = os.fdopen(os.dup(0), "rb")
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), 0)

    def watch(self, paths: "Iterable[str]", are_read: bool = False) -> None:
        """Note the files' state. Those that `are_read` may have changed since they were."""
        for path in paths if self.is_wanted else ():
            if path not in self._marks:
                mark = mark_of(path)
                is_recent = any(self._started_ns < it <= time.time() * 1e9 for it in mark[:2])
                self._marks[path] = None if are_read and is_recent else mark

    def next_order(self, obstacle: str, refusal: "Callable[[Any], str] | None" = None) -> Any:
        """End the task, and wait for the next one's order. None means: exit.

        `obstacle` says why the scene cannot stay loaded, and `refusal` why not for one order.
        """
        if not self.is_wanted:
            return None
        obstacle = obstacle or self._memory_obstacle()
        if obstacle:
            say(f"The scene does not stay loaded: {obstacle}")
            return None
        say("The scene stays loaded for the next task")
        line = self._orders.readline()
        if not line:
            return None
        order, variables = json.loads(line)
        changed = next((it for it, mark in self._marks.items() if mark_of(it) != mark), "")
        reason = f"{changed} has changed" if changed else refusal and refusal(order)
        if reason:
            say(f"Loading the scene again: {reason}")
            return None
        for name in [it for it in os.environ if it.startswith("SQI_") and it not in variables]:
            del os.environ[name]
        os.environ.update(variables)
        say("Using the scene that is already loaded")
        return order

    def _memory_obstacle(self) -> str:
        now_mib = memory_mib()
        self._first_mib = self._first_mib or now_mib
        allotted = os.environ.get("SQI_RAM_MB", "")
        allowed_mib = allowed_growth_mib(
            self._first_mib, int(allotted) if allotted.isdigit() else 0
        )
        if now_mib - self._first_mib <= allowed_mib:
            return ""
        return f"the application's memory has grown from {self._first_mib} to {now_mib} MiB"
