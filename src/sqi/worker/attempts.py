"""The attempts that this worker owes the server an answer for.

An attempt is journalled, run, journalled again, its log uploaded to the end, and only then
reported. It is reported again on every new link, and forgotten only when acknowledged.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.protocol.link import Acknowledge, Assign, Finished, Progress, Stop, WorkerMessage
from sqi.worker.journal import Journal
from sqi.worker.logs import LogUploader
from sqi.worker.supervisor import Supervisor

logger = logging.getLogger(__name__)

_HANDED_BACK = "the worker was stopped"


@dataclass
class _Attempt:
    id: str
    progress: Progress
    label: str
    result: Finished | None = None
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
    delivery: asyncio.Task[None] | None = None
    is_reported: bool = False
    is_acknowledged: bool = False
    interruption: tuple[Outcome, str] | None = None  # what to report if we cut it short


class Attempts:
    def __init__(
        self,
        journal: Journal,
        supervisor: Supervisor,
        uploader: LogUploader,
        send: Callable[[WorkerMessage], None],
        on_change: Callable[[], None],
    ) -> None:
        self.is_draining = False
        self._journal = journal
        self._supervisor = supervisor
        self._uploader = uploader
        self._send = send
        self._on_change = on_change
        self._attempts: dict[str, _Attempt] = {}
        for attempt_id, result in journal.recover().items():
            attempt = self._add(attempt_id, f"attempt {attempt_id}")
            if result:
                attempt.result = result
                attempt.has_ended.set()
            else:
                self._end_unrun(attempt, Outcome.LOST, "the worker stopped while the task ran")

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(self._attempts)

    @property
    def running_count(self) -> int:
        return sum(attempt.result is None for attempt in self._attempts.values())

    def report_all(self) -> None:
        for attempt in self._attempts.values():
            if attempt.result is None:
                self._send(attempt.progress)
            elif attempt.is_reported:
                self._send(attempt.result)

    def on_message(self, message: Assign | Stop | Acknowledge) -> None:
        attempt = self._attempts.get(message.attempt_id)
        match message:
            case Assign() if attempt is None:
                self._start(message)
            case Stop() if attempt is None:
                self._send(Finished(message.attempt_id, Outcome.CANCELED, message=message.reason))
            case Stop() if attempt:
                self._interrupt(attempt, Outcome.CANCELED, message.reason)
            case Acknowledge() if attempt:
                attempt.is_acknowledged = True
                if attempt.result:
                    self._forget(attempt)
                else:
                    self._interrupt(attempt, Outcome.CANCELED, "the server has no use for it")

    def hand_back(self, max_grace_s: float) -> None:
        for attempt in self._attempts.values():
            self._interrupt(attempt, Outcome.RETURNED, _HANDED_BACK, max_grace_s)

    def _add(self, attempt_id: str, label: str) -> _Attempt:
        attempt = self._attempts[attempt_id] = _Attempt(attempt_id, Progress(attempt_id), label)
        attempt.delivery = asyncio.create_task(self._deliver(attempt))
        return attempt

    def _start(self, assign: Assign) -> None:
        plan = assign.plan
        label = f"task {assign.task_id} of {plan.job_name!r}, step {plan.step_name!r}"
        attempt = self._add(assign.attempt_id, label)
        if self.is_draining:
            self._end(attempt, Finished(attempt.id, Outcome.RETURNED, message=_HANDED_BACK))
            return
        try:
            self._journal.record_start(attempt.id)
        except OSError as error:
            message = f"the worker cannot write to its data directory: {error}"
            self._end_unrun(attempt, Outcome.FAILED, message)
            return

        def on_progress(progress: Progress) -> None:
            attempt.progress = progress
            self._send(progress)

        logger.info("started %s", label)
        running = self._supervisor.start(assign, self._journal.log_path(attempt.id), on_progress)
        running.add_done_callback(lambda done: self._on_result(attempt, done.result()))
        self._send(attempt.progress)

    def _interrupt(
        self, attempt: _Attempt, outcome: Outcome, reason: str, max_grace_s: float | None = None
    ) -> None:
        if attempt.result is None:
            attempt.interruption = attempt.interruption or (outcome, reason)
            self._supervisor.cancel(attempt.id, max_grace_s)

    def _on_result(self, attempt: _Attempt, result: Finished) -> None:
        # A task that ended by itself just before it was interrupted keeps its true result.
        if attempt.interruption and result.outcome in (Outcome.CANCELED, Outcome.LOST):
            outcome, reason = attempt.interruption
            result = replace(result, outcome=outcome, message=reason)
        elif result.outcome is Outcome.LOST:
            self._journal.add_note(attempt.id, result.message)
        self._end(attempt, result)

    def _end_unrun(self, attempt: _Attempt, outcome: Outcome, message: str) -> None:
        self._journal.add_note(attempt.id, message)
        self._end(attempt, Finished(attempt.id, outcome, message=message))

    def _end(self, attempt: _Attempt, result: Finished) -> None:
        cause = f" ({result.message})" if result.message else ""
        logger.info("%s: %s%s", attempt.label, result.outcome, cause)
        self._journal.record_result(result)
        attempt.result = result
        attempt.has_ended.set()
        if attempt.is_acknowledged:
            self._forget(attempt)
        self._on_change()

    async def _deliver(self, attempt: _Attempt) -> None:
        spool = self._journal.log_path(attempt.id)
        await self._uploader.upload(attempt.id, spool, attempt.has_ended)
        await attempt.has_ended.wait()
        assert attempt.result is not None
        attempt.is_reported = True
        self._send(attempt.result)

    def _forget(self, attempt: _Attempt) -> None:
        if attempt.delivery:
            attempt.delivery.cancel()
        del self._attempts[attempt.id]
        self._journal.forget(attempt.id)
        self._on_change()
