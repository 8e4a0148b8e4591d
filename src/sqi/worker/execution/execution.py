"""One attempt in the supervisor's hands, and the session that it may leave behind."""

import asyncio
from collections.abc import Callable

from sqi.model.states import Outcome
from sqi.protocol.link import Finished, Progress
from sqi.worker.execution.runner.messages import CancelAttempt, CloseSession, RunAttempt
from sqi.worker.execution.runner_process import RunnerProcess


class Execution:
    """The callbacks run at once, so that the next task can start in the same turn of the loop."""

    def __init__(
        self,
        command: RunAttempt,
        on_progress: Callable[[Progress], None],
        on_result: Callable[["Execution"], None] | None,
        on_session_left: Callable[[str], None] | None,
    ) -> None:
        loop = asyncio.get_running_loop()
        # Set once the task's output is in the log, and its processes are gone.
        self.result: asyncio.Future[Finished] = loop.create_future()
        # Set, never before `result`, once the session has ended or gone to another task, so the
        # log is complete. Its value is the error from ending the session, or "".
        self.session_left: asyncio.Future[str] = loop.create_future()
        self.attempt_id = command.assign.attempt_id
        self.command = command
        self.on_progress = on_progress
        self.runner: RunnerProcess | None = None
        self.cancel: CancelAttempt | None = None
        self.is_hindered = False  # the state of the worker decided the result
        self._on_result = on_result
        self._on_session_left = on_session_left

    def set_result(self, result: Finished) -> None:
        self.result.set_result(result)
        if self._on_result:
            self._on_result(self)

    def leave_session(self, error: str = "") -> None:
        self.session_left.set_result(error)
        if self._on_session_left:
            self._on_session_left(error)

    def ending(self, outcome: Outcome, message: str, *, is_stalled: bool = False) -> Finished:
        return Finished(self.attempt_id, outcome, message=message, is_stalled=is_stalled)


class KeptSession:
    """A session between two tasks. It belongs to the last attempt until it is released."""

    def __init__(self, runner: RunnerProcess, last: Execution) -> None:
        self.runner = runner
        self.last = last
        self.is_released = False
        self.is_ending = False

    def can_take(self, command: RunAttempt) -> bool:
        last, wanted = self.last.command.assign, command.assign
        return (
            self.is_released
            and not self.is_ending
            and (wanted.job_id, wanted.step_id) == (last.job_id, last.step_id)
            and wanted.plan == last.plan
            and wanted.path_rules == last.path_rules
            and command.variables == self.last.command.variables
            and self.runner.is_usable
        )

    def end(self) -> None:
        if not self.is_ending:
            self.is_ending = True
            self.runner.stop_timer()
            self.runner.send(CloseSession())
