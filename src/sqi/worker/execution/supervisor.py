"""Gives each attempt a runner, passes sessions on, and clears up after runners that die."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import psutil

from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished, Progress
from sqi.worker.execution.processes import (
    adopted_orphans,
    kill_all,
    started_under,
    with_descendants,
)
from sqi.worker.execution.runner.messages import Cancel, Closed, Kept, Report, Run, decode_report
from sqi.worker.execution.runner_process import KeptSession, RunnerProcess
from sqi.worker.execution.task_environment import TaskSetup, inherited_variables
from sqi.worker.execution.task_user import TaskUser
from sqi.worker.folders import remove_folder

logger = logging.getLogger(__name__)

IDLE_RUNNER_LIFE_S = 120.0  # a new runner costs half a second, and an idle one some 50 MB
# How long a session, with whatever licence it holds, waits for the server and for a next task.
ANSWER_TIMEOUT_S = 10.0
NEXT_TASK_TIMEOUT_S = 1.0
_CLOSE_TIMEOUT_S = 2.0


class Work:
    """One attempt in the supervisor's hands."""

    def __init__(self, run: Run, on_progress: Callable[[Progress], None]) -> None:
        loop = asyncio.get_running_loop()
        # By then the task's output is in the log, and its processes are gone.
        self.result: asyncio.Future[Finished] = loop.create_future()
        # The session has ended or gone to another task, so the log is whole. Never before
        # `result`. The text says what went wrong in ending it, if anything did.
        self.session_left: asyncio.Future[str] = loop.create_future()
        self.run = run
        self.on_progress = on_progress
        self.runner: RunnerProcess | None = None
        self.cancel: Cancel | None = None

    def finish(self, result: Finished) -> None:
        self.result.set_result(result)
        self.session_left.set_result("")

    def end(self, outcome: Outcome, message: str) -> None:
        self.finish(Finished(self.run.assign.attempt_id, outcome, message=message))


class Supervisor:
    def __init__(
        self,
        work_dir: Path,
        user: TaskUser | None = None,
        tokens: Collection[str] = (),
        idle_life_s: float = IDLE_RUNNER_LIFE_S,
        answer_timeout_s: float = ANSWER_TIMEOUT_S,
    ) -> None:
        self._sessions_root = work_dir / "sessions"
        self.user = user
        self._idle_life_s = idle_life_s
        self._answer_timeout_s = answer_timeout_s
        self.variables = inherited_variables(work_dir / "bin", tokens)
        self._work: dict[str, Work] = {}
        self._waiting: list[Work] = []
        self._runners: set[RunnerProcess] = set()
        # Each runner is in one of these three, except while it retires.
        self._busy: dict[RunnerProcess, Work] = {}
        self._sessions: dict[RunnerProcess, KeptSession] = {}
        self._idle: list[RunnerProcess] = []
        self._lives: set[asyncio.Task[None]] = set()
        # Held while a runner is born, so that clearing up never mistakes it for an orphan.
        self._census = asyncio.Lock()
        self._sessions_root.mkdir(exist_ok=True)
        for folder in self._sessions_root.iterdir():
            _clear_sessions(folder, set)

    def start(
        self,
        assign: Assign,
        setup: TaskSetup,
        log_path: Path,
        on_progress: Callable[[Progress], None],
    ) -> Work:
        variables = setup.variables_over(self.variables["PATH"])
        work = Work(Run(assign, variables, str(log_path), setup.note), on_progress)
        self._work[assign.attempt_id] = work
        work.result.add_done_callback(lambda _: self._work.pop(assign.attempt_id))
        self._waiting.append(work)
        # Not at once: the rest of the server's frame may release the session that it needs.
        asyncio.get_running_loop().call_soon(self._dispatch)
        return work

    def cancel(self, attempt_id: str, max_grace_s: float | None = None) -> None:
        cancel = Cancel(attempt_id, max_grace_s)
        work = self._work.get(attempt_id)
        if work and work in self._waiting:
            self._waiting.remove(work)
            work.end(Outcome.CANCELED, "")
        # A repeated request must not send the task its notice again.
        elif work and (work.cancel is None or max_grace_s is not None):
            work.cancel = cancel
            if work.runner:
                work.runner.send(cancel)

    def kill(self, attempt_id: str) -> None:
        self.cancel(attempt_id, max_grace_s=0)  # enough for one that has no runner yet
        if (work := self._work.get(attempt_id)) and work.runner and not work.result.done():
            work.runner.kill()

    def release_session(self, attempt_id: str) -> None:
        """The server has freed the attempt's share, so its session is the next task's or goes."""
        if (session := self._session_of(attempt_id)) and not session.is_released:
            session.is_released = True
            session.runner.set_timer(NEXT_TASK_TIMEOUT_S, session.end)

    def end_session(self, attempt_id: str) -> None:
        if session := self._session_of(attempt_id):
            session.end()

    async def close(self) -> None:
        """End every runner with whatever it runs. Only a session at rest gets a moment to exit."""
        while self._waiting:
            self._waiting.pop().end(Outcome.LOST, "the worker stopped")
        resting = [session for session in self._sessions.values() if not session.is_ending]
        for session in resting:
            session.end()
        if resting:
            await asyncio.wait([session.left for session in resting], timeout=_CLOSE_TIMEOUT_S)
        async with self._census:
            for runner in self._runners:
                runner.commands.close()
                if runner in self._busy or runner in self._sessions:
                    runner.kill()
        if self._lives:
            await asyncio.wait(self._lives, timeout=_CLOSE_TIMEOUT_S)
        for runner in self._runners:
            runner.kill()
        await asyncio.gather(*self._lives)

    def _session_of(self, attempt_id: str) -> KeptSession | None:
        sessions = self._sessions.values()
        return next((it for it in sessions if it.last_run.assign.attempt_id == attempt_id), None)

    def _dispatch(self) -> None:
        for work in list(self._waiting):
            if session := next(
                (it for it in self._sessions.values() if it.can_take(work.run)), None
            ):
                self._waiting.remove(work)
                self._sessions.pop(session.runner).left.set_result("")
                self._hand_over(work, session.runner)
        if not self._waiting:
            return
        # The server may have given their licences and memory to the tasks that wait.
        in_the_way = [session for session in self._sessions.values() if session.is_released]
        for session in in_the_way:
            session.end()
        while self._waiting and not in_the_way:
            work = self._waiting.pop(0)
            if self._idle:
                self._hand_over(work, self._idle.pop())
            else:
                life = asyncio.create_task(self._live(work))
                self._lives.add(life)
                life.add_done_callback(self._lives.discard)

    def _hand_over(self, work: Work, runner: RunnerProcess) -> None:
        runner.stop_timer()
        work.runner, self._busy[runner] = runner, work
        runner.send(work.run)
        if work.cancel:
            runner.send(work.cancel)

    def _rest(self, runner: RunnerProcess) -> None:
        def retire() -> None:
            self._idle.remove(runner)
            runner.commands.close()

        self._idle.append(runner)
        runner.set_timer(self._idle_life_s, retire)

    def _on_report(self, runner: RunnerProcess, report: Report) -> None:
        match report:
            case Progress():
                self._busy[runner].on_progress(report)
            case Finished():
                self._rest(runner)
                self._busy.pop(runner).finish(report)
            case Kept():
                work = self._busy.pop(runner)
                session = self._sessions[runner] = KeptSession(runner, work.run, work.session_left)
                runner.set_timer(self._answer_timeout_s, session.end)
                work.result.set_result(report.result)
            case Closed():
                self._rest(runner)
                self._sessions.pop(runner).left.set_result(report.trouble)
                self._dispatch()

    async def _live(self, first_work: Work) -> None:
        """One runner, from birth to burial."""
        try:
            async with self._census:
                runner = await RunnerProcess.spawn(self._sessions_root, self.variables, self.user)
                self._runners.add(runner)
        except OSError as error:
            first_work.end(Outcome.LOST, f"the worker cannot start a runner process: {error}")
            return
        self._hand_over(first_work, runner)
        while (line := await runner.reports.readline()).endswith(b"\n"):
            self._on_report(runner, decode_report(line))
        runner.stop_timer()
        if runner in self._idle:
            self._idle.remove(runner)
        runner.commands.close()
        if session := self._sessions.get(runner):
            session.end()
        status = await runner.process.wait()
        if runner.spools:
            runner.spools.close()
        async with self._census:
            self._runners.remove(runner)
            if status != 0 or runner.sessions_dir.exists():
                await asyncio.to_thread(self._bury, runner)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with code {status}"
        if work := self._busy.pop(runner, None):
            work.end(Outcome.LOST, f"the worker's runner process {how}")
        if session := self._sessions.pop(runner, None):
            trouble = f"the environments were not exited: the worker's runner process {how}"
            session.left.set_result(trouble)
            self._dispatch()

    def _bury(self, dead: RunnerProcess) -> None:
        living = {runner.process.pid for runner in self._runners}
        _clear_sessions(dead.sessions_dir, lambda: with_descendants(adopted_orphans(living)))
        for orphan in adopted_orphans(living):
            with suppress(psutil.Error):
                orphan.wait(timeout=0)


def _clear_sessions(sessions_dir: Path, find_more: Callable[[], set[psutil.Process]]) -> None:
    kill_all(lambda: started_under(sessions_dir) | find_more())
    remove_folder(sessions_dir)
    if sessions_dir.exists():
        logger.warning("cannot remove the old session folder %s", sessions_dir)
