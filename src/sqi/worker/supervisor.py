"""Starts runners, keeps idle ones for a while, and clears up after those that die."""

import asyncio
import logging
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished, Progress
from sqi.worker.processes import adopted_orphans, kill_all, started_under, with_descendants
from sqi.worker.runner.messages import Cancel, Run, decode_report, encode_line
from sqi.worker.task_environment import attempt_variables, inherited_variables

logger = logging.getLogger(__name__)

IDLE_RUNNER_LIFE_S = 120.0  # a new runner costs half a second, and an idle one some 50 MB


class _Runner:
    def __init__(self, process: asyncio.subprocess.Process, sessions_dir: Path) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.process = process
        self.commands = process.stdin
        self.reports = process.stdout
        self.sessions_dir = sessions_dir
        self.work: _Work | None = None
        self.retirement: asyncio.TimerHandle | None = None

    def send(self, command: Run | Cancel) -> None:
        if not self.commands.is_closing():
            self.commands.write(encode_line(command))

    def kill(self) -> None:
        if self.process.returncode is None:
            with suppress(psutil.Error):
                # Listed first: on macOS nothing leads to the tasks once their runner is gone.
                runner = psutil.Process(self.process.pid)
                tasks = runner.children(recursive=True)
                for process in (runner, *tasks):
                    with suppress(psutil.Error):
                        process.kill()


class _Work:
    def __init__(self, run: Run, on_progress: Callable[[Progress], None]) -> None:
        self.run = run
        self.on_progress = on_progress
        self.result: asyncio.Future[Finished] = asyncio.get_running_loop().create_future()
        self.runner: _Runner | None = None
        self.cancel: Cancel | None = None

    def end(self, outcome: Outcome, message: str) -> None:
        self.result.set_result(Finished(self.run.assign.attempt_id, outcome, message=message))


class Supervisor:
    def __init__(self, data_dir: Path, idle_life_s: float = IDLE_RUNNER_LIFE_S) -> None:
        self._sessions_root = data_dir / "sessions"
        self._idle_life_s = idle_life_s
        self._variables = inherited_variables(data_dir / "bin")
        self._work: dict[str, _Work] = {}
        self._runners: set[_Runner] = set()
        self._idle: list[_Runner] = []
        self._lives: set[asyncio.Task[None]] = set()
        # Held while a runner is born, so that clearing up never mistakes it for an orphan.
        self._census = asyncio.Lock()
        self._sessions_root.mkdir(exist_ok=True)
        for folder in self._sessions_root.iterdir():
            _clear_sessions(folder, set)

    def start(
        self, assign: Assign, log_path: Path, on_progress: Callable[[Progress], None]
    ) -> asyncio.Future[Finished]:
        """Run an attempt. When the result comes, its log is whole and its processes are gone."""
        work = _Work(Run(assign, attempt_variables(assign), str(log_path)), on_progress)
        self._work[assign.attempt_id] = work
        work.result.add_done_callback(lambda _: self._work.pop(assign.attempt_id))
        if self._idle:
            self._hand_over(work, self._idle.pop())
        else:
            life = asyncio.create_task(self._live(work))
            self._lives.add(life)
            life.add_done_callback(self._lives.discard)
        return work.result

    def cancel(self, attempt_id: str, max_grace_s: float | None = None) -> None:
        cancel = Cancel(attempt_id, max_grace_s)
        work = self._work.get(attempt_id)
        # A repeated request must not send the task its notice again.
        if work and (work.cancel is None or max_grace_s is not None):
            work.cancel = cancel
            if work.runner:
                work.runner.send(cancel)

    async def close(self) -> None:
        """End every runner at once, with whatever it runs."""
        async with self._census:
            for runner in self._runners:
                runner.commands.close()
                if runner.work:
                    runner.kill()
        if self._lives:
            await asyncio.wait(self._lives, timeout=2)
        for runner in self._runners:
            runner.kill()
        await asyncio.gather(*self._lives)

    def _hand_over(self, work: _Work, runner: _Runner) -> None:
        if runner.retirement:
            runner.retirement.cancel()
        work.runner, runner.work = runner, work
        runner.send(work.run)
        if work.cancel:
            runner.send(work.cancel)

    def _rest(self, runner: _Runner) -> None:
        def retire() -> None:
            self._idle.remove(runner)
            runner.commands.close()

        runner.work = None
        self._idle.append(runner)
        runner.retirement = asyncio.get_running_loop().call_later(self._idle_life_s, retire)

    async def _live(self, first_work: _Work) -> None:
        """One runner, from birth to burial."""
        try:
            async with self._census:
                runner = await self._spawn()
                self._runners.add(runner)
        except OSError as error:
            first_work.end(Outcome.LOST, f"the worker cannot start a runner process: {error}")
            return
        self._hand_over(first_work, runner)
        while (line := await runner.reports.readline()).endswith(b"\n"):
            report, work = decode_report(line), runner.work
            assert work is not None
            if isinstance(report, Progress):
                work.on_progress(report)
            else:
                self._rest(runner)
                work.result.set_result(report)
        if runner.retirement:
            runner.retirement.cancel()
        if runner in self._idle:
            self._idle.remove(runner)
        runner.commands.close()
        status = await runner.process.wait()
        async with self._census:
            self._runners.remove(runner)
            if status != 0 or runner.sessions_dir.exists():
                await asyncio.to_thread(self._bury, runner)
        if runner.work:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with code {status}"
            runner.work.end(Outcome.LOST, f"the worker's runner process {how}")

    async def _spawn(self) -> _Runner:
        sessions_dir = self._sessions_root / secrets.token_hex(4)
        sessions_dir.mkdir(parents=True)
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "sqi.worker.runner", str(sessions_dir)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._variables,
                # Out of reach of the terminal's Ctrl-C, which is for the agent to act on.
                start_new_session=True,
                creationflags=flags,
            )
        except OSError:
            sessions_dir.rmdir()
            raise
        return _Runner(process, sessions_dir)

    def _bury(self, dead: _Runner) -> None:
        living = {runner.process.pid for runner in self._runners}
        _clear_sessions(dead.sessions_dir, lambda: with_descendants(adopted_orphans(living)))
        for orphan in adopted_orphans(living):
            with suppress(psutil.Error):
                orphan.wait(timeout=0)


def _clear_sessions(sessions_dir: Path, find_more: Callable[[], set[psutil.Process]]) -> None:
    kill_all(lambda: started_under(sessions_dir) | find_more())
    shutil.rmtree(sessions_dir, ignore_errors=True)
    if sessions_dir.exists():
        logger.warning("cannot remove the old session folder %s", sessions_dir)
