"""Gives each attempt a runner, reuses sessions, and cleans up after runners that die."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished, Progress, StallLimit
from sqi.worker.execution.execution import Execution, KeptSession
from sqi.worker.execution.gpu_memory import GpuMeter
from sqi.worker.execution.processes import (
    adopted_orphans,
    kill_all,
    started_under,
    with_descendants,
)
from sqi.worker.execution.runner.messages import (
    TIMED_OUT,
    CancelAttempt,
    Hindered,
    Report,
    RunAttempt,
    SessionClosed,
    SessionKept,
)
from sqi.worker.execution.runner_process import RunnerProcess
from sqi.worker.execution.task_environment import TaskSetup, inherited_variables
from sqi.worker.execution.task_user import TaskUser
from sqi.worker.execution.temporary_folders import find_temporary_root, remove_runner_folders
from sqi.worker.execution.watchdog import Patience

logger = logging.getLogger(__name__)

IDLE_RUNNER_TIMEOUT_S = 120.0  # a new runner costs half a second, and an idle one some 50 MB
# How long a session, with whatever licence it holds, waits for the server and for a next task.
ANSWER_TIMEOUT_S = 10.0
_ANSWER_TIMEOUT_COUNT = 12  # for a server that is slow, but in touch
NEXT_TASK_TIMEOUT_S = 1.0
_CLOSE_TIMEOUT_S = 2.0


class Supervisor:
    def __init__(
        self,
        work_dir: Path,
        user: TaskUser | None = None,
        tokens: Collection[str] = (),
        idle_timeout_s: float = IDLE_RUNNER_TIMEOUT_S,
        answer_timeout_s: float = ANSWER_TIMEOUT_S,
        patience: Patience | None = None,
    ) -> None:
        self._sessions_root = work_dir / "sessions"
        self.user = user
        self.temporary_root = find_temporary_root(fallback=self._sessions_root)
        self._patience = patience or Patience()
        self.is_server_in_touch: Callable[[], bool] = lambda: False
        self.wants_low_priority: Callable[[], bool] = lambda: False
        self.lower_priority: Callable[[int], None] = lambda _: None  # of a process
        self._gpus = GpuMeter()
        self._is_closed = False
        self._idle_timeout_s = idle_timeout_s
        self._answer_timeout_s = answer_timeout_s
        self.variables = inherited_variables(work_dir / "bin", tokens)
        self._executions: dict[str, Execution] = {}
        self._waiting: list[Execution] = []
        self._runners: set[RunnerProcess] = set()
        # Each runner is in one of these three, except perhaps while it shuts down.
        self._busy: dict[RunnerProcess, Execution] = {}
        self._sessions: dict[RunnerProcess, KeptSession] = {}
        self._idle: list[RunnerProcess] = []
        self._runner_tasks: set[asyncio.Task[None]] = set()
        # Held while a runner is spawned, so that cleaning up never mistakes it for an orphan.
        self._spawn_lock = asyncio.Lock()
        self._sessions_root.mkdir(exist_ok=True)
        for folder in self._sessions_root.iterdir():
            self._clear_sessions(folder, set)

    def start(
        self,
        assign: Assign,
        setup: TaskSetup,
        log_path: Path | str,
        on_progress: Callable[[Progress], None],
        on_result: Callable[[Execution], None] | None = None,
        on_session_left: Callable[[str], None] | None = None,
    ) -> Execution:
        """An attempt that follows another takes that one's place, and its session if it can."""
        variables = setup.variables_over(self.variables["PATH"])
        command = RunAttempt(assign, variables, str(log_path), setup.note, setup.task_variables)
        execution = Execution(command, on_progress, on_result, on_session_left)
        self._executions[assign.attempt_id] = execution
        if session := self._session_of(assign.follows_id):
            self._release(session)
        if not self._continue_session(execution, [session] if session else self._sessions.values()):
            self._waiting.append(execution)
            # Deferred, since the rest of the server's frame may release the session that it needs.
            asyncio.get_running_loop().call_soon(self._dispatch)
        return execution

    def cancel(self, attempt_id: str, max_grace_s: float | None = None) -> None:
        cancel = CancelAttempt(attempt_id, max_grace_s)
        execution = self._executions.get(attempt_id)
        if execution is None:
            return
        if execution in self._waiting:
            self._waiting.remove(execution)
            self._finish(execution, execution.ending(Outcome.CANCELED, ""))
        # A repeated request must not send the task its notice again.
        elif execution.cancel is None or max_grace_s is not None:
            execution.cancel = cancel
            if execution.runner:
                execution.runner.send(cancel)

    def limit_stall(self, limit: StallLimit) -> None:
        execution = self._executions.get(limit.attempt_id)
        if execution is None:
            return
        # For a runner that it has yet to get.
        assign = replace(execution.command.assign, stall_timeout_s=limit.stall_timeout_s)
        execution.command = replace(execution.command, assign=assign)
        if execution.runner:
            execution.runner.send(limit)

    def kill(self, attempt_id: str) -> None:
        self.cancel(attempt_id, max_grace_s=0)  # enough for one that has no runner yet
        if (execution := self._executions.get(attempt_id)) and execution.runner:
            execution.runner.kill()

    def release_session(self, attempt_id: str) -> None:
        """The server has freed the attempt's resources, so its session may be reused or ended."""
        if session := self._session_of(attempt_id):
            self._release(session)

    def prolong_session(self, attempt_id: str) -> bool:
        """Its next task is here, and will start once its files are. False if it has ended."""
        session = self._session_of(attempt_id)
        if session and session.is_released and not session.is_ending:
            session.runner.set_timer(self._answer_timeout_s, session.end)
            return True
        return False

    def end_session(self, attempt_id: str) -> None:
        if session := self._session_of(attempt_id):
            session.end()

    async def close(self) -> None:
        """Kill every runner and its task. Only sessions between tasks get time to exit."""
        self._is_closed = True
        while self._waiting:
            execution = self._waiting.pop()
            self._finish(execution, execution.ending(Outcome.LOST, "the worker stopped"))
        kept = [session for session in self._sessions.values() if not session.is_ending]
        for session in kept:
            session.end()
        if kept:
            await asyncio.wait([it.last.session_left for it in kept], timeout=_CLOSE_TIMEOUT_S)
        async with self._spawn_lock:
            for runner in self._runners:
                runner.shut_down()
                if runner in self._busy or runner in self._sessions:
                    runner.kill()
        if self._runner_tasks:
            await asyncio.wait(self._runner_tasks, timeout=_CLOSE_TIMEOUT_S)
        for runner in self._runners:
            runner.kill()
        await asyncio.gather(*self._runner_tasks)

    def _session_of(self, attempt_id: str) -> KeptSession | None:
        for session in self._sessions.values():
            if session.last.attempt_id == attempt_id:
                return session
        return None

    def _release(self, session: KeptSession) -> None:
        if not session.is_released:
            session.is_released = True
            session.runner.set_timer(NEXT_TASK_TIMEOUT_S, session.end)

    def _await_answer(self, session: KeptSession, timeouts_left: int) -> None:
        if timeouts_left == _ANSWER_TIMEOUT_COUNT or (timeouts_left and self.is_server_in_touch()):
            again = partial(self._await_answer, session, timeouts_left - 1)
            session.runner.set_timer(self._answer_timeout_s, again)
        else:
            session.end()

    def _continue_session(self, execution: Execution, sessions: Iterable[KeptSession]) -> bool:
        for session in sessions:
            if session.can_take(execution.command):
                del self._sessions[session.runner]
                self._assign(execution, session.runner)
                session.last.leave_session()
                return True
        return False

    def _finish(self, execution: Execution, result: Finished) -> None:
        del self._executions[execution.attempt_id]
        execution.set_result(result)
        execution.leave_session()

    def _hand_back(self, execution: Execution, cause: str) -> None:
        execution.is_hindered = True
        message = f"the worker cannot start a runner process: {cause}"
        self._finish(execution, execution.ending(Outcome.RETURNED, message))

    def _dispatch(self) -> None:
        for execution in list(self._waiting):
            if self._continue_session(execution, self._sessions.values()):
                self._waiting.remove(execution)
        if not self._waiting:
            return
        # These must end first: the server may have given their licences and memory to the
        # waiting tasks.
        released = [session for session in self._sessions.values() if session.is_released]
        for session in released:
            session.end()
        while self._waiting and not released:
            execution = self._waiting.pop(0)
            if runner := self._take_idle():
                self._assign(execution, runner)
            else:
                task = asyncio.create_task(self._manage_runner(execution))
                self._runner_tasks.add(task)
                task.add_done_callback(self._runner_tasks.discard)

    def _assign(self, execution: Execution, runner: RunnerProcess) -> None:
        runner.stop_timer()
        execution.runner, self._busy[runner] = runner, execution
        if self.wants_low_priority() and not runner.has_low_priority:
            runner.has_low_priority = True
            self.lower_priority(runner.pid)
        runner.send(execution.command)
        self._gpus.begin(runner.pid, execution.command.assign)
        if execution.cancel:
            runner.send(execution.cancel)

    def _mark_idle(self, runner: RunnerProcess) -> None:
        self._idle.append(runner)
        runner.set_timer(self._idle_timeout_s, runner.shut_down)

    def _take_idle(self) -> RunnerProcess | None:
        while self._idle:
            runner = self._idle.pop()
            # Only root could raise its priority again.
            if runner.is_usable and (self.wants_low_priority() or not runner.has_low_priority):
                return runner
            runner.shut_down()
        return None

    def _on_report(self, runner: RunnerProcess, report: Report) -> None:
        match report:
            case Progress():
                self._busy[runner].on_progress(report)
            case Finished():
                self._mark_idle(runner)
                self._finish(self._busy.pop(runner), self._gpus.end(runner.pid, report))
            case Hindered():
                runner.shut_down()  # its folder or its limits may be what is wrong
                execution = self._busy.pop(runner)
                execution.is_hindered = True
                self._finish(execution, self._gpus.end(runner.pid, report.result))
            case SessionKept():
                execution = self._busy.pop(runner)
                session = self._sessions[runner] = KeptSession(runner, execution)
                self._await_answer(session, _ANSWER_TIMEOUT_COUNT)
                del self._executions[execution.attempt_id]
                execution.set_result(self._gpus.end(runner.pid, report.result))
            case SessionClosed():
                self._mark_idle(runner)
                self._sessions.pop(runner).last.leave_session(report.error)
                self._dispatch()

    async def _manage_runner(self, first: Execution) -> None:
        """Spawn a runner, handle its reports until it exits, then clean up after it."""
        try:
            async with self._spawn_lock:
                runner = await RunnerProcess.spawn(
                    self._sessions_root,
                    self.temporary_root,
                    self.variables,
                    self.user,
                    self._patience,
                )
                self._runners.add(runner)
        except (OSError, RuntimeError) as error:  # the latter for a thread that cannot start
            self._hand_back(first, str(error))
            return
        self._assign(first, runner)
        how = await runner.follow(partial(self._on_report, runner))
        self._gpus.forget(runner.pid)
        if runner in self._idle:
            self._idle.remove(runner)
        if session := self._sessions.get(runner):
            session.is_ending = True
        async with self._spawn_lock:
            self._runners.remove(runner)
            if runner.exit_status != 0 or os.path.lexists(runner.sessions_dir):
                await self._clean_up_after(runner)
        if execution := self._busy.pop(runner, None):
            self._on_runner_lost(execution, runner, how)
        if session := self._sessions.pop(runner, None):
            runner.stop_timer()
            message = f"the environments were not exited: the worker's runner process {how}"
            session.last.leave_session(message)
        self._dispatch()

    def _on_runner_lost(self, execution: Execution, runner: RunnerProcess, how: str) -> None:
        watchdog = runner.watchdog
        if execution.cancel and (watchdog.has_fired or not runner.has_taken_order):
            self._finish(execution, execution.ending(Outcome.CANCELED, ""))
        elif watchdog.has_fired and watchdog.is_for_timeout:
            execution.is_hindered = True
            message = f"{watchdog.stall_cause or TIMED_OUT}, and the worker's runner process {how}"
            is_stalled = bool(watchdog.stall_cause)
            self._finish(
                execution, execution.ending(Outcome.FAILED, message, is_stalled=is_stalled)
            )
        elif runner.has_taken_order or self._is_closed:
            message = f"the worker's runner process {how}"
            self._finish(execution, execution.ending(Outcome.LOST, message))
        elif runner.has_ever_answered:  # it ended between tasks, so another can take this one
            execution.runner = None
            self._waiting.insert(0, execution)
        else:
            self._hand_back(execution, f"it {how}")

    async def _clean_up_after(self, dead: RunnerProcess) -> None:
        live_pids = {runner.pid for runner in self._runners}

        def clean_up() -> None:
            self._clear_sessions(
                dead.sessions_dir, lambda: with_descendants(adopted_orphans(live_pids))
            )
            for orphan in adopted_orphans(live_pids):
                with suppress(psutil.Error):
                    orphan.wait(timeout=0)

        try:
            try:
                await asyncio.to_thread(clean_up)
            except RuntimeError:  # no thread can start, perhaps until these processes are gone
                clean_up()
        except OSError as error:
            logger.warning("cannot clean up after a runner: %s", error)

    def _clear_sessions(
        self, sessions_dir: Path, find_more: Callable[[], set[psutil.Process]]
    ) -> None:
        kill_all(lambda: started_under(sessions_dir) | find_more())
        remove_runner_folders(self.temporary_root, sessions_dir)
        if sessions_dir.exists():
            logger.warning("cannot remove the old session folder %s", sessions_dir)
