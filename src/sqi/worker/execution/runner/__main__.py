"""A runner: it runs the agent's attempts until the pipe closes, then cleans up and exits."""

import gc
import os
import queue
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from sqi.protocol.link import StallLimit
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.actions import Actions, RunRequest
from sqi.worker.execution.runner.messages import (
    NO_THREAD_STATUS,
    Alive,
    CloseSession,
    Report,
    RunAttempt,
    decode_command,
    encode_line,
)
from sqi.worker.execution.runner.output import SessionOutput
from sqi.worker.execution.runner.session import Sessions
from sqi.worker.execution.runner.stalls import watch_output
from sqi.worker.execution.spools import receive_spool
from sqi.worker.execution.temporary_folders import remove_runner_folders


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the agent's pipes to where no stray print and no child process can reach them."""
    commands, reports = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    os.close(nowhere)
    return commands, reports


class Runner:
    def __init__(self, sessions_dir: Path, temporary_root: Path, output: SessionOutput) -> None:
        self._sessions_dir = sessions_dir
        self._temporary_root = temporary_root
        self._commands, self._reports = _take_pipes()
        self._tree = ProcessTree(sessions_dir)
        self._output = output
        self._actions = Actions(self._tree, self._output, self._report)
        self._requests: queue.SimpleQueue[RunRequest | CloseSession] = queue.SimpleQueue()

    def serve(self) -> None:
        try:
            threading.Thread(target=self._listen, name="agent-pipe", daemon=True).start()
        except RuntimeError:
            self._exit(NO_THREAD_STATUS)
        sessions = Sessions(self._actions, self._temporary_root)
        try:
            while True:
                request = self._requests.get()
                self._report(Alive())
                self._report(
                    sessions.run(request) if isinstance(request, RunRequest) else sessions.close()
                )
        except BaseException:
            traceback.print_exc()
            self._exit(1)

    def _listen(self) -> None:
        try:
            request = None
            for line in self._commands:
                command = decode_command(line)
                if isinstance(command, RunAttempt):
                    request = RunRequest(command, command.assign.stall_timeout_s)
                    self._requests.put(request)
                elif isinstance(command, CloseSession):
                    self._requests.put(command)
                elif request and request.command.assign.attempt_id == command.attempt_id:
                    if isinstance(command, StallLimit):
                        request.stall_timeout_s = command.stall_timeout_s
                    else:
                        request.cancel = command
                    self._actions.wake()
        finally:
            self._exit(0)

    def _report(self, report: Report) -> None:
        with suppress(OSError):  # the agent is gone, which the other thread is dealing with
            self._reports.write(encode_line(report))
            self._reports.flush()

    def _exit(self, status: int) -> None:
        try:
            self._actions.forbid_launches()
            self._tree.kill()
            self._output.flush()
            remove_runner_folders(self._temporary_root, self._sessions_dir)
        finally:
            os._exit(status)  # the library's threads and timers would delay a normal exit


def _main(
    sessions_dir: str, temporary_root: str, user: str = "", spool_descriptor: str = ""
) -> None:
    # A thread that reads a flood of output must not keep the others waiting for long.
    sys.setswitchinterval(0.001)
    gc.freeze()  # what the libraries have loaded will never be garbage
    output = SessionOutput()
    if user and sys.platform != "win32":
        from sqi.worker.execution.runner.user import become

        channel = socket.socket(fileno=int(spool_descriptor))
        output = SessionOutput(open_spool=partial(receive_spool, channel))
        become(user)
    watch_output(output.on_read)
    Runner(Path(sessions_dir), Path(temporary_root), output).serve()


if __name__ == "__main__":
    _main(*sys.argv[1:])
