"""Gives each attempt a runner, reuses sessions, and cleans up after runners that die."""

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
from sqi.worker.execution.runner.messages import (
    CancelAttempt,
    Report,
    RunAttempt,
    SessionClosed,
    SessionKept,
    decode_report,
)
from sqi.worker.execution.runner_process import KeptSession, RunnerProcess
from sqi.worker.execution.task_environment import TaskSetup, inherited_variables
from sqi.worker.execution.task_user import TaskUser
from sqi.worker.folders import remove_folder

logger = logging.getLogger(__name__)

IDLE_RUNNER_TIMEOUT_S = 120.0  # a new runner costs half a second, and an idle one some 50 MB
# How long a session, with whatever licence it holds, waits for the server and for a next task.
ANSWER_TIMEOUT_S = 10.0
NEXT_TASK_TIMEOUT_S = 1.0
_CLOSE_TIMEOUT_S = 2.0


class Execution:
    """One attempt, from `Supervisor.start` until it has a result."""

    def __init__(self, command: RunAttempt, on_progress: Callable[[Progress], None]) -> None:
        loop = asyncio.get_running_loop()
        # Set once the task's output is in the log, and its processes are gone.
        self.result: asyncio.Future[Finished] = loop.create_future()
        # Set, never before `result`, once the session has ended or gone to another task, so the
        # log is complete. Its value is the error from ending the session, or "".
        self.session_left: asyncio.Future[str] = loop.create_future()
        self.command = command
        self.on_progress = on_progress
        self.runner: RunnerProcess | None = None
        self.cancel: CancelAttempt | None = None

    def finish(self, result: Finished) -> None:
        self.result.set_result(result)
        self.session_left.set_result("")

    def end(self, outcome: Outcome, message: str) -> None:
        self.finish(Finished(self.command.assign.attempt_id, outcome, message=message))


class Supervisor:
    def __init__(
        self,
        work_dir: Path,
        user: TaskUser | None = None,
        tokens: Collection[str] = (),
        idle_timeout_s: float = IDLE_RUNNER_TIMEOUT_S,
        answer_timeout_s: float = ANSWER_TIMEOUT_S,
    ) -> None:
        self._sessions_root = work_dir / "sessions"
        self.user = user
        self._idle_timeout_s = idle_timeout_s
        self._answer_timeout_s = answer_timeout_s
        self.variables = inherited_variables(work_dir / "bin", tokens)
        self._executions: dict[str, Execution] = {}
        self._waiting: list[Execution] = []
        self._runners: set[RunnerProcess] = set()
        # Each runner is in one of these three, except while it shuts down.
        self._busy: dict[RunnerProcess, Execution] = {}
        self._sessions: dict[RunnerProcess, KeptSession] = {}
        self._idle: list[RunnerProcess] = []
        self._runner_tasks: set[asyncio.Task[None]] = set()
        # Held while a runner is spawned, so that cleaning up never mistakes it for an orphan.
        self._spawn_lock = asyncio.Lock()
        self._sessions_root.mkdir(exist_ok=True)
        for folder in self._sessions_root.iterdir():
            _clear_sessions(folder, set)

    def start(
        self,
        assign: Assign,
        setup: TaskSetup,
        log_path: Path,
        on_progress: Callable[[Progress], None],
    ) -> Execution:
        variables = setup.variables_over(self.variables["PATH"])
        execution = Execution(RunAttempt(assign, variables, str(log_path), setup.note), on_progress)
        self._executions[assign.attempt_id] = execution
        execution.result.add_done_callback(lambda _: self._executions.pop(assign.attempt_id))
        self._waiting.append(execution)
        # Deferred, since the rest of the server's frame may release the session that it needs.
        asyncio.get_running_loop().call_soon(self._dispatch)
        return execution

    def cancel(self, attempt_id: str, max_grace_s: float | None = None) -> None:
        cancel = CancelAttempt(attempt_id, max_grace_s)
        execution = self._executions.get(attempt_id)
        if execution and execution in self._waiting:
            self._waiting.remove(execution)
            execution.end(Outcome.CANCELED, "")
        # A repeated request must not send the task its notice again.
        elif execution and (execution.cancel is None or max_grace_s is not None):
            execution.cancel = cancel
            if execution.runner:
                execution.runner.send(cancel)

    def kill(self, attempt_id: str) -> None:
        self.cancel(attempt_id, max_grace_s=0)  # enough for one that has no runner yet
        if (
            (execution := self._executions.get(attempt_id))
            and execution.runner
            and not execution.result.done()
        ):
            execution.runner.kill()

    def release_session(self, attempt_id: str) -> None:
        """The server has freed the attempt's resources, so its session may be reused or ended."""
        if (session := self._session_of(attempt_id)) and not session.is_released:
            session.is_released = True
            session.runner.set_timer(NEXT_TASK_TIMEOUT_S, session.end)

    def end_session(self, attempt_id: str) -> None:
        if session := self._session_of(attempt_id):
            session.end()

    async def close(self) -> None:
        """Kill every runner and its task. Only sessions between tasks get time to exit."""
        while self._waiting:
            self._waiting.pop().end(Outcome.LOST, "the worker stopped")
        kept = [session for session in self._sessions.values() if not session.is_ending]
        for session in kept:
            session.end()
        if kept:
            await asyncio.wait([session.session_left for session in kept], timeout=_CLOSE_TIMEOUT_S)
        async with self._spawn_lock:
            for runner in self._runners:
                runner.commands.close()
                if runner in self._busy or runner in self._sessions:
                    runner.kill()
        if self._runner_tasks:
            await asyncio.wait(self._runner_tasks, timeout=_CLOSE_TIMEOUT_S)
        for runner in self._runners:
            runner.kill()
        await asyncio.gather(*self._runner_tasks)

    def _session_of(self, attempt_id: str) -> KeptSession | None:
        sessions = self._sessions.values()
        return next(
            (it for it in sessions if it.last_command.assign.attempt_id == attempt_id), None
        )

    def _dispatch(self) -> None:
        for execution in list(self._waiting):
            if session := next(
                (it for it in self._sessions.values() if it.can_take(execution.command)), None
            ):
                self._waiting.remove(execution)
                self._sessions.pop(session.runner).session_left.set_result("")
                self._assign(execution, session.runner)
        if not self._waiting:
            return
        # These must end first: the server may have given their licences and memory to the
        # waiting tasks.
        released = [session for session in self._sessions.values() if session.is_released]
        for session in released:
            session.end()
        while self._waiting and not released:
            execution = self._waiting.pop(0)
            if self._idle:
                self._assign(execution, self._idle.pop())
            else:
                task = asyncio.create_task(self._manage_runner(execution))
                self._runner_tasks.add(task)
                task.add_done_callback(self._runner_tasks.discard)

    def _assign(self, execution: Execution, runner: RunnerProcess) -> None:
        runner.stop_timer()
        execution.runner, self._busy[runner] = runner, execution
        runner.send(execution.command)
        if execution.cancel:
            runner.send(execution.cancel)

    def _mark_idle(self, runner: RunnerProcess) -> None:
        def shut_down() -> None:
            self._idle.remove(runner)
            runner.commands.close()

        self._idle.append(runner)
        runner.set_timer(self._idle_timeout_s, shut_down)

    def _on_report(self, runner: RunnerProcess, report: Report) -> None:
        match report:
            case Progress():
                self._busy[runner].on_progress(report)
            case Finished():
                self._mark_idle(runner)
                self._busy.pop(runner).finish(report)
            case SessionKept():
                execution = self._busy.pop(runner)
                session = self._sessions[runner] = KeptSession(
                    runner, execution.command, execution.session_left
                )
                runner.set_timer(self._answer_timeout_s, session.end)
                execution.result.set_result(report.result)
            case SessionClosed():
                self._mark_idle(runner)
                self._sessions.pop(runner).session_left.set_result(report.error)
                self._dispatch()

    async def _manage_runner(self, first: Execution) -> None:
        """Spawn a runner, handle its reports until it exits, then clean up after it."""
        try:
            async with self._spawn_lock:
                runner = await RunnerProcess.spawn(self._sessions_root, self.variables, self.user)
                self._runners.add(runner)
        except OSError as error:
            first.end(Outcome.LOST, f"the worker cannot start a runner process: {error}")
            return
        self._assign(first, runner)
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
        async with self._spawn_lock:
            self._runners.remove(runner)
            if status != 0 or runner.sessions_dir.exists():
                await asyncio.to_thread(self._clean_up_after, runner)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with code {status}"
        if execution := self._busy.pop(runner, None):
            execution.end(Outcome.LOST, f"the worker's runner process {how}")
        if session := self._sessions.pop(runner, None):
            message = f"the environments were not exited: the worker's runner process {how}"
            session.session_left.set_result(message)
            self._dispatch()

    def _clean_up_after(self, dead: RunnerProcess) -> None:
        live_pids = {runner.process.pid for runner in self._runners}
        _clear_sessions(dead.sessions_dir, lambda: with_descendants(adopted_orphans(live_pids)))
        for orphan in adopted_orphans(live_pids):
            with suppress(psutil.Error):
                orphan.wait(timeout=0)


def _clear_sessions(sessions_dir: Path, find_more: Callable[[], set[psutil.Process]]) -> None:
    kill_all(lambda: started_under(sessions_dir) | find_more())
    remove_folder(sessions_dir)
    if sessions_dir.exists():
        logger.warning("cannot remove the old session folder %s", sessions_dir)
