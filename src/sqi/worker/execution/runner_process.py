"""The agent's end of one runner: its process and pipes, and the session that it keeps."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from sqi.protocol.link import MAX_WORKER_FRAME_BYTES
from sqi.worker.execution.runner.messages import CloseSession, Command, RunAttempt, encode_line
from sqi.worker.execution.spools import send_spool
from sqi.worker.execution.task_user import TaskUser, make_work_dir


class RunnerProcess:
    def __init__(
        self, process: asyncio.subprocess.Process, sessions_dir: Path, spools: socket.socket | None
    ) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.process = process
        self.commands = process.stdin
        self.reports = process.stdout
        self.sessions_dir = sessions_dir
        self.spools = spools
        self._log_path = ""
        self._timer: asyncio.TimerHandle | None = None

    @classmethod
    async def spawn(
        cls, sessions_root: Path, variables: dict[str, str], user: TaskUser | None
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
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "sqi.worker.execution.runner", str(sessions_dir)),
                *((user.name, str(theirs.fileno())) if user and theirs else ()),
                pass_fds=[theirs.fileno()] if theirs else (),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                limit=MAX_WORKER_FRAME_BYTES,  # a result's line lists its outputs
                env=variables,
                # Out of reach of the terminal's Ctrl-C, which is for the agent to act on.
                start_new_session=True,
                creationflags=flags,
            )
        except OSError:
            if ours:
                ours.close()
            sessions_dir.rmdir()
            raise
        finally:
            if theirs:
                theirs.close()
        return cls(process, sessions_dir, ours)

    def send(self, command: Command) -> None:
        if not self.commands.is_closing():
            if isinstance(command, RunAttempt):
                self._log_path = command.log_path
            if self.spools and isinstance(command, RunAttempt | CloseSession):
                send_spool(self.spools, self._log_path)
            self.commands.write(encode_line(command))

    def set_timer(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Call `callback` after the delay. A runner has one timer, so this replaces any other."""
        self.stop_timer()
        self._timer = asyncio.get_running_loop().call_later(delay_s, callback)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def kill(self) -> None:
        if self.process.returncode is None:
            with suppress(psutil.Error):
                # Listed first: on macOS the tasks cannot be found once their runner is gone.
                runner = psutil.Process(self.process.pid)
                tasks = runner.children(recursive=True)
                for process in (runner, *tasks):
                    with suppress(psutil.Error):
                        process.kill()


class KeptSession:
    """A session between two tasks. It belongs to the last attempt until it is released."""

    def __init__(
        self, runner: RunnerProcess, last_command: RunAttempt, session_left: asyncio.Future[str]
    ) -> None:
        self.runner = runner
        self.last_command = last_command
        self.session_left = session_left
        self.is_released = False
        self.is_ending = False

    def can_take(self, command: RunAttempt) -> bool:
        last, wanted = self.last_command.assign, command.assign
        return (
            self.is_released
            and not self.is_ending
            and (wanted.job_id, wanted.step_id) == (last.job_id, last.step_id)
            and wanted.plan == last.plan
            and wanted.path_rules == last.path_rules
            and command.variables == self.last_command.variables
        )

    def end(self) -> None:
        if not self.is_ending:
            self.is_ending = True
            self.runner.stop_timer()
            self.runner.send(CloseSession())
