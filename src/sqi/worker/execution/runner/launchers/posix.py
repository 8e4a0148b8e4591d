"""Runs actions on Linux and macOS, with no thread and no shell."""

import errno
import os
import select
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from resource import struct_rusage

from sqi.worker.execution.runner.launchers.launcher import READ_BYTES, Child, CommandError, OnBytes

assert sys.platform != "win32"

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_MAX_DRAIN_READS = 18  # the largest pipe that a task may ask for; a daemon may print for ever


class PosixLauncher:
    def __init__(
        self, commands: int, on_commands: OnBytes, on_reaped: Callable[[int, struct_rusage], None]
    ) -> None:
        self._commands = commands
        self._on_commands = on_commands
        self._on_reaped = on_reaped
        self._outputs: dict[int, tuple[Child, OnBytes]] = {}
        # With our copy of each one's output, whose end would only wake us just before the exit.
        self._running: dict[int, tuple[Child, int]] = {}
        self._can_start_sessions = True
        # A signal, unlike a pidfd, also tells of orphans, and works on every system.
        self._exits, signals = os.pipe()
        os.set_blocking(signals, False)
        signal.set_wakeup_fd(signals, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def start(
        self, arguments: list[str], variables: Mapping[str, str], folder: str, on_output: OnBytes
    ) -> Child:
        ours, theirs = os.pipe()
        try:
            os.chdir(folder)  # posix_spawn cannot
            pid = self._execute(arguments, variables, theirs)
        except BaseException:
            os.close(ours)
            os.close(theirs)
            raise
        finally:
            os.chdir("/")
        os.set_blocking(ours, False)
        child = Child(pid)
        self._outputs[ours], self._running[pid] = (child, on_output), (child, theirs)
        return child

    def wait(self, timeout_s: float) -> None:
        watched = [*self._outputs, self._exits, self._commands]
        for ready in select.select(watched, (), (), timeout_s)[0]:
            if ready == self._exits:
                os.read(ready, READ_BYTES)
                self._reap()
            elif ready == self._commands:
                self.wait_for_commands()
            else:
                self._read(ready)

    def wait_for_commands(self) -> None:
        self._on_commands(os.read(self._commands, READ_BYTES))

    def drain(self) -> None:
        for pipe in list(self._outputs):
            for _ in range(_MAX_DRAIN_READS):
                if not self._read(pipe):
                    break
        self._reap()

    def close_output(self, child: Child) -> None:
        for pipe in [pipe for pipe, (owner, _) in self._outputs.items() if owner is child]:
            self._close(pipe)

    def notify(self, child: Child) -> bool:
        try:
            os.kill(child.pid, signal.SIGTERM)
        except OSError:  # it has become another user
            return False
        return True

    def kill(self, child: Child) -> None:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def _execute(self, arguments: list[str], variables: Mapping[str, str], output: int) -> int:
        name = arguments[0]
        program = name if "/" in name else _find(name, variables.get("PATH", _DEFAULT_PATH))
        try:
            return self._spawn(program, arguments, variables, output)
        except OSError as error:
            if error.errno == errno.ENOEXEC and not _is_binary(program):  # a script with no #!
                script = ["/bin/sh", program, *arguments[1:]]
                return self._spawn(script[0], script, variables, output)
            if error.errno in (errno.EACCES, errno.EPERM, errno.EISDIR):
                raise CommandError.not_executable(name) from None
            if error.errno == errno.ENOEXEC:
                raise CommandError.not_executable(name, "it is for another system") from None
            if error.errno == errno.ENOENT and os.path.exists(program):
                raise CommandError.not_found(f"the interpreter of {name}") from None
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                raise CommandError.not_found(name) from None
            raise

    def _spawn(
        self, program: str, arguments: list[str], variables: Mapping[str, str], output: int
    ) -> int:
        streams = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
        if self._can_start_sessions:
            try:
                return os.posix_spawn(
                    program,
                    arguments,
                    variables,
                    file_actions=streams,
                    setsid=True,
                    setsigdef=_IGNORED_BY_PYTHON,
                )
            except NotImplementedError:  # a Python that was built for an old C library
                self._can_start_sessions = False
        return os.posix_spawn(
            program,
            arguments,
            variables,
            file_actions=streams,
            setpgroup=0,
            setsigdef=_IGNORED_BY_PYTHON,
        )

    def _read(self, pipe: int) -> bool:
        """Returns whether there may be more."""
        try:
            content = os.read(pipe, READ_BYTES)
        except BlockingIOError:
            return False
        if content:
            self._outputs[pipe][1](content)
        else:
            self._close(pipe)
        return bool(content)

    def _close(self, pipe: int) -> None:
        child, on_output = self._outputs.pop(pipe)
        os.close(pipe)
        child.is_output_open = False
        on_output(b"")

    def _reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            self._on_reaped(pid, usage)
            if pid in self._running:
                child, output = self._running.pop(pid)
                child.exit_code = os.waitstatus_to_exitcode(status)
                os.close(output)


def _find(name: str, search_path: str) -> str:
    unusable = ""
    for folder in search_path.split(":"):
        candidate = f"{folder or '.'}/{name}"
        if os.access(candidate, os.F_OK) and not os.path.isdir(candidate):
            if os.access(candidate, os.X_OK):
                return candidate
            unusable = unusable or candidate
    raise CommandError.not_executable(unusable) if unusable else CommandError.not_found(name)


def _is_binary(program: str) -> bool:
    with suppress(OSError), open(program, "rb") as file:
        return b"\0" in file.readline(128)
    return False
