"""A runner: it runs the agent's attempts until the pipe closes, then cleans up and exits."""

import gc
import os
import socket
import sys
import traceback
from collections import deque
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NoReturn

from sqi.protocol.link import StallLimit
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.actions import Machine, RunRequest
from sqi.worker.execution.runner.attempts import Attempts
from sqi.worker.execution.runner.launchers.launcher import Launcher
from sqi.worker.execution.runner.messages import (
    NO_THREAD_STATUS,
    Alive,
    CloseSession,
    Report,
    RunAttempt,
    decode_command,
    encode_line,
)
from sqi.worker.execution.runner.metering import Meter, shield_agent
from sqi.worker.execution.runner.task_log import TaskLog
from sqi.worker.execution.spools import receive_spool
from sqi.worker.execution.temporary_folders import remove_runner_folders

if sys.platform == "win32":
    from sqi.worker.execution.runner.launchers.windows import WindowsLauncher
else:
    from sqi.worker.execution.runner.launchers.posix import PosixLauncher


def _take_pipes() -> tuple[int, BinaryIO]:
    """Move the agent's pipes to where no stray print and no child process can reach them."""
    commands, reports = os.dup(0), open(os.dup(1), "wb")  # noqa: SIM115
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    os.close(nowhere)
    with suppress(OSError):
        # Actions get every descriptor that is inheritable, as those are that we inherited.
        for descriptor in map(int, os.listdir("/dev/fd") if sys.platform != "win32" else ()):
            with suppress(OSError):
                os.set_inheritable(descriptor, descriptor <= 2)
    return commands, reports


class Runner:
    def __init__(
        self,
        sessions_dir: Path,
        temporary_root: Path,
        pipes: tuple[int, BinaryIO],
        spools: socket.socket | None,
    ) -> None:
        self._temporary_root = temporary_root
        self._spools = spools
        self._orders: deque[RunRequest | CloseSession] = deque()
        self._latest: RunRequest | None = None
        self._partial_line: list[bytes] = []
        self._log: TaskLog | None = None
        self._tree = ProcessTree(sessions_dir)
        commands, self._reports = pipes
        meter = Meter(self._tree)
        self._launcher: Launcher
        if sys.platform == "win32":
            try:
                self._launcher = WindowsLauncher(commands, self._on_commands)
            except RuntimeError:
                self._exit(NO_THREAD_STATUS)
        else:
            self._launcher = PosixLauncher(commands, self._on_commands, meter.note_reaped)
        machine = Machine(self._tree, self._launcher, meter, self._report)
        self._attempts = Attempts(machine, temporary_root)

    def serve(self) -> None:
        try:
            request = None
            while True:
                while not self._orders:
                    self._launcher.wait_for_commands()
                order = self._orders.popleft()
                if isinstance(order, CloseSession) or order.command.needs_answer:
                    self._report(Alive())
                request = order if isinstance(order, RunRequest) else request
                assert request is not None
                act = self._attempts.run if order is request else self._attempts.close_session
                with closing(self._open_log(request.command.log_path)) as self._log:
                    report = act(request, self._log)
                self._report(report)
        except BaseException:
            traceback.print_exc()
            self._exit(1)

    def _open_log(self, path: str) -> TaskLog:
        if self._spools is None:
            return TaskLog(lambda: open(path, "ab"))
        # The agent sends one for each order, whether or not it is needed.
        return TaskLog.opened(partial(_receive_private_spool, self._spools, path))

    def _on_commands(self, content: bytes) -> None:
        if not content:
            self._exit(0)
        *lines, rest = content.split(b"\n")
        for line in lines:
            self._on_command(b"".join([*self._partial_line, line]))
            self._partial_line.clear()
        if rest:
            self._partial_line.append(rest)

    def _on_command(self, line: bytes) -> None:
        command = decode_command(line)
        if isinstance(command, RunAttempt):
            self._latest = RunRequest(command, command.assign.stall_timeout_s)
            self._orders.append(self._latest)
        elif isinstance(command, CloseSession):
            self._orders.append(command)
        elif self._latest and self._latest.command.assign.attempt_id == command.attempt_id:
            if isinstance(command, StallLimit):
                self._latest.stall_timeout_s = command.stall_timeout_s
            else:
                self._latest.cancel = command

    def _report(self, report: Report) -> None:
        try:
            self._reports.write(encode_line(report))
            self._reports.flush()
        except OSError:  # the agent is gone
            self._exit(0)

    def _exit(self, status: int) -> NoReturn:
        try:
            self._tree.kill()
            if self._log:
                self._log.close()
            remove_runner_folders(self._temporary_root, self._tree.sessions_dir)
        finally:
            os._exit(status)  # from any depth, and without running an onExit


def _receive_private_spool(channel: socket.socket, path: str) -> BinaryIO:
    spool = receive_spool(channel, Path(path))
    os.set_inheritable(spool.fileno(), False)
    return spool


def _main(
    sessions_dir: str, temporary_root: str, user: str = "", spool_descriptor: str = ""
) -> None:
    gc.freeze()  # what the libraries have loaded will never be garbage
    shield_agent()
    pipes, spools = _take_pipes(), None
    if user and sys.platform != "win32":
        from sqi.worker.execution.runner.user import become

        spools = socket.socket(fileno=int(spool_descriptor))
        become(user)
    Runner(Path(sessions_dir), Path(temporary_root), pipes, spools).serve()


if __name__ == "__main__":
    _main(*sys.argv[1:])
