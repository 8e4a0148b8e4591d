"""The agent's end of one runner: its process and pipes, and the session that it keeps."""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

import psutil

from sqi.protocol.link import Progress
from sqi.worker.deadline import Deadline
from sqi.worker.execution.runner.messages import (
    NO_THREAD_STATUS,
    Alive,
    CancelAttempt,
    CloseSession,
    Command,
    CommandEncoder,
    Report,
    RunAttempt,
    SessionKept,
    decode_report,
)
from sqi.worker.execution.runner_pipes import RunnerPipes
from sqi.worker.execution.spools import send_spool
from sqi.worker.execution.task_user import TaskUser, make_work_dir
from sqi.worker.execution.watchdog import Patience, Watchdog

_KILL_TIMEOUT_S = 5.0  # a process stuck on a dead mount cannot die, and must not hold its task
_ALIVE = Alive()


class RunnerProcess:
    def __init__(
        self,
        process: asyncio.SubprocessTransport,
        pipes: RunnerPipes,
        sessions_dir: Path,
        spools: socket.socket | None,
        patience: Patience,
    ) -> None:
        self.pid = process.get_pid()
        self.sessions_dir = sessions_dir
        self.watchdog = Watchdog(patience, self.kill)
        self.has_taken_order = False  # the latest; if not, it has done nothing about it
        self.has_ever_answered = False
        self.has_low_priority = False
        self._process = process
        self._pipes = pipes
        self._commands = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
        self._encoder = CommandEncoder()
        self._spools = spools
        self._is_killed = asyncio.Event()
        self._log_path = ""
        self._is_being_heard = False
        self._timer = Deadline()

    @classmethod
    async def spawn(
        cls,
        sessions_root: Path,
        temporary_root: Path,
        variables: dict[str, str],
        user: TaskUser | None,
        patience: Patience,
    ) -> "RunnerProcess":
        if user:  # each time, because a cleaner of temporary files may have removed them
            make_work_dir(sessions_root.parent)
            make_work_dir(sessions_root)
        sessions_dir = sessions_root / secrets.token_hex(4)
        sessions_dir.mkdir(parents=True)
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        ours = theirs = None
        try:
            if user and sys.platform != "win32":
                sessions_dir.chmod(0o700)
                os.chown(sessions_dir, user.uid, user.gid)
                ours, theirs = socket.socketpair()
                ours.setblocking(False)
            process, pipes = await asyncio.get_running_loop().subprocess_exec(
                RunnerPipes,
                *(sys.executable, "-P", "-m", "sqi.worker.execution.runner"),
                *(str(sessions_dir), str(temporary_root)),
                *((user.name, str(theirs.fileno())) if user and theirs else ()),
                pass_fds=[theirs.fileno()] if theirs else (),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None,
                env=variables,
                # Out of reach of the terminal's Ctrl-C, which is for the agent to act on.
                start_new_session=True,
                creationflags=flags,
            )
        except BaseException:
            if ours:
                ours.close()
            sessions_dir.rmdir()
            raise
        finally:
            if theirs:
                theirs.close()
        return cls(process, pipes, sessions_dir, ours, patience)

    @property
    def exit_status(self) -> int | None:
        return self._process.get_returncode()

    def send(self, command: Command) -> None:
        """Never blocks. A runner that does not read is killed at the order's deadline."""
        is_order = isinstance(command, RunAttempt | CloseSession)
        if is_order:
            self.has_taken_order = False
        if self._commands.is_closing():
            return
        if isinstance(command, RunAttempt):
            self._log_path = command.log_path
        if isinstance(command, CancelAttempt):
            self.watchdog.on_cancel()
        elif is_order:
            self.watchdog.on_order()
            if self._spools:
                send_spool(self._spools, self._log_path)
        is_reply = self._is_being_heard and isinstance(command, RunAttempt)
        self._commands.write(self._encoder.encode(command, needs_answer=not is_reply))
        if is_reply:
            self._on_alive(_ALIVE)

    def shut_down(self) -> None:
        """The runner kills whatever it has started, and exits."""
        self.stop_timer()
        self._commands.close()
        self.watchdog.expect_end()

    async def follow(self, on_report: Callable[[Report], None]) -> str:
        """Pass on the reports until the runner has ended, and say how it did."""

        async def give_up() -> None:
            await self._is_killed.wait()
            await asyncio.sleep(_KILL_TIMEOUT_S)

        tasks = [asyncio.create_task(self._read(on_report)), asyncio.create_task(give_up())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            self._pipes.output_end.cancel()
            self._timer.close()
            self._commands.close()
            self.watchdog.close()
            if self.exit_status is not None:
                self._process.close()
            if self._spools:
                self._spools.close()
        status = self.exit_status
        if status is None or self.watchdog.has_fired:
            return "stopped answering"
        if status == NO_THREAD_STATUS:
            return "could not start a thread; raise the limit on processes (ulimit -u)"
        return f"was killed by signal {-status}" if status < 0 else f"exited with code {status}"

    @property
    def is_usable(self) -> bool:
        is_ending = self._commands.is_closing() or self._is_killed.is_set()
        return not is_ending and os.path.isdir(self.sessions_dir)

    async def _read(self, on_report: Callable[[Report], None]) -> None:
        self._pipes.listen(self._process, partial(self._on_line, on_report))
        await self._pipes.output_end
        self.shut_down()
        await self._pipes.has_exited.wait()

    def _on_line(self, on_report: Callable[[Report], None], line: bytes) -> None:
        report = decode_report(line)
        if isinstance(report, Alive):
            self._on_alive(report)
            return
        if not isinstance(report, Progress):
            self.watchdog.on_done()
        self._is_being_heard = isinstance(report, SessionKept)
        on_report(report)
        self._is_being_heard = False

    def _on_alive(self, alive: Alive) -> None:
        self.has_taken_order = self.has_ever_answered = True
        self.watchdog.on_alive(alive)

    def set_timer(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Call `callback` after the delay. A runner has one timer, so this replaces any other."""
        self._timer.set(delay_s, callback)

    def stop_timer(self) -> None:
        self._timer.clear()

    def kill(self) -> None:
        self._is_killed.set()
        if self.exit_status is None:
            tasks = []
            with suppress(psutil.Error, OSError):
                # Listed first: on macOS the tasks cannot be found once their runner is gone.
                tasks = psutil.Process(self.pid).children(recursive=True)
            with suppress(OSError):
                # Not `process.kill`, which could take the exit status from the event loop.
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            for task in tasks:
                with suppress(psutil.Error, OSError):
                    task.kill()
