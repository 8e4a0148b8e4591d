"""Runs actions on Windows, where only a thread can wait for an anonymous pipe."""

import ctypes
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import IO

from sqi.worker.execution.runner.launchers.launcher import READ_BYTES, Child, CommandError, OnBytes

assert sys.platform == "win32"

_SETTLE_S = 0.02  # for a thread to pass on what it has read
_LONGEST_DRAIN_S = 0.25  # a daemon may print for ever
_NO_PROGRAM_ERRORS = (193, 216)  # ERROR_BAD_EXE_FORMAT, ERROR_EXE_MACHINE_TYPE_MISMATCH

_Event = Callable[[], None]


class WindowsLauncher:
    def __init__(self, commands: int, on_commands: OnBytes) -> None:
        """Raises RuntimeError if no thread can start."""
        self._events: queue.SimpleQueue[tuple[bool, _Event]] = queue.SimpleQueue()  # is it output?
        self._postponed: list[_Event] = []
        self._outputs: dict[Child, OnBytes] = {}
        self._running: dict[Child, subprocess.Popen[bytes]] = {}
        _start_thread(partial(self._read_commands, commands, on_commands))

    def start(
        self, arguments: list[str], variables: Mapping[str, str], folder: str, on_output: OnBytes
    ) -> Child:
        try:
            process = subprocess.Popen(
                [_find(arguments[0], folder, variables.get("PATH", "")), *arguments[1:]],
                bufsize=0,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=variables,
                creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
            )
        except FileNotFoundError:
            raise CommandError.not_found(arguments[0]) from None
        except PermissionError:
            raise CommandError.not_executable(arguments[0]) from None
        except OSError as error:
            if error.winerror in _NO_PROGRAM_ERRORS:
                raise CommandError.not_executable(arguments[0], "it is no program") from None
            raise
        assert process.stdout is not None
        child = Child(process.pid)
        try:
            _start_thread(partial(self._read_output, child, process.stdout))
            _start_thread(partial(self._wait_for_exit, child, process))
        except RuntimeError:
            process.kill()
            raise
        self._outputs[child], self._running[child] = on_output, process
        return child

    def wait(self, timeout_s: float) -> None:
        self._handle_next(timeout_s)

    def wait_for_commands(self) -> None:
        is_output, event = self._events.get()
        if is_output:
            self._postponed.append(event)
        else:
            event()

    def drain(self) -> None:
        ends_at = time.monotonic() + _LONGEST_DRAIN_S
        while self._outputs and time.monotonic() < ends_at and self._handle_next(_SETTLE_S):
            pass

    def close_output(self, child: Child) -> None:
        if on_output := self._outputs.pop(child, None):
            child.is_output_open = False
            on_output(b"")

    def notify(self, child: Child) -> bool:
        # The action shares this process's console, which has no window.
        send = ctypes.windll.kernel32.GenerateConsoleCtrlEvent
        return bool(send(int(signal.CTRL_BREAK_EVENT), child.pid))

    def kill(self, child: Child) -> None:
        with suppress(OSError):
            self._running[child].kill()

    def _handle_next(self, timeout_s: float) -> bool:
        try:
            event = (
                self._postponed.pop(0) if self._postponed else self._events.get(True, timeout_s)[1]
            )
        except queue.Empty:
            return False
        event()
        return True

    def _read_commands(self, commands: int, on_commands: OnBytes) -> None:
        with suppress(OSError):
            while content := os.read(commands, READ_BYTES):
                self._events.put((False, partial(on_commands, content)))
        self._events.put((False, partial(on_commands, b"")))

    def _read_output(self, child: Child, pipe: IO[bytes]) -> None:
        handled = threading.Semaphore(0)  # so a task that floods waits, as at a full pipe

        def pass_on(content: bytes) -> None:
            handled.release()
            if on_output := self._outputs.get(child):
                on_output(content)

        with suppress(OSError), pipe:
            while content := pipe.read(READ_BYTES):
                self._events.put((True, partial(pass_on, content)))
                handled.acquire()
        self._events.put((True, partial(self.close_output, child)))

    def _wait_for_exit(self, child: Child, process: subprocess.Popen[bytes]) -> None:
        def note_exit() -> None:
            child.exit_code = process.returncode
            self._running.pop(child, None)

        process.wait()
        self._events.put((False, note_exit))


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _find(name: str, folder: str, search_path: str) -> str:
    """CreateProcess would search this process's PATH and folder, not the action's."""
    if os.path.dirname(name):
        return os.path.join(folder, name)
    if found := shutil.which(name, path=folder + os.pathsep + search_path):
        return os.path.abspath(found)
    raise CommandError.not_found(name)
