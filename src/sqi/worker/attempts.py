"""The attempts on this worker whose results the server has not acknowledged yet.

An attempt is journalled, run, journalled again, its log uploaded to the end, and only then
reported. It is reported again on every new link, and forgotten only when acknowledged. After a
success the session may stay open; the attempt is then kept until the session has gone to another
task or has ended, because the environments' exit belongs in its log.
"""

import asyncio
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.protocol.link import (
    Acknowledge,
    Assign,
    EndSession,
    Finished,
    LogWanted,
    ProfileChanged,
    Progress,
    StallLimit,
    Stop,
    WorkerMessage,
)
from sqi.worker.execution.supervisor import Execution, Supervisor
from sqi.worker.health import Health
from sqi.worker.inventory import Inventory
from sqi.worker.journal import Journal
from sqi.worker.link import AttemptMessage
from sqi.worker.logs import LogUploader
from sqi.worker.preview_upload import Previewer, PreviewWatch
from sqi.worker.previews.limits import MAX_DELAY_S

logger = logging.getLogger(__name__)

_HANDED_BACK = "the worker was stopped"
_LOG_DELETED = "the end of its log may be missing: the worker's copy was deleted while it ran"
_INTERRUPTED_PREVIEW_TIMEOUT_S = 1.0


@dataclass
class _Attempt:
    id: str
    progress: Progress
    label: str
    result: Finished | None = None
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
    has_left_session: asyncio.Event = field(default_factory=asyncio.Event)
    is_log_wanted: asyncio.Event = field(default_factory=asyncio.Event)
    earlier_incident_count: int = 0  # of the worker's, when the attempt began
    session_error: str = ""
    delivery: asyncio.Task[None] | None = None
    is_reported: bool = False
    is_acknowledged: bool = False
    interruption: tuple[Outcome, str] | None = None  # what to report if we cut it short
    is_timed_out: bool = False  # the interruption is the server's, at the timeout

    @property
    def is_settled(self) -> bool:
        return self.is_acknowledged and self.result is not None


class Attempts:
    def __init__(
        self,
        journal: Journal,
        supervisor: Supervisor,
        inventory: Inventory,
        health: Health,
        uploader: LogUploader,
        previewer: Previewer,
        send: Callable[[WorkerMessage], None],
        on_change: Callable[[], None],
    ) -> None:
        self.is_draining = False
        self.received_count = 0
        self._journal = journal
        self._supervisor = supervisor
        self._inventory = inventory
        self._health = health
        self._uploader = uploader
        self._previewer = previewer
        self._send = send
        self._on_change = on_change
        self._attempts: dict[str, _Attempt] = {}
        for attempt_id, result in journal.recover().items():
            attempt = self._add(attempt_id, f"attempt {attempt_id}")
            if result:
                attempt.result = result
                attempt.has_ended.set()
                attempt.has_left_session.set()
            else:
                self._end_without_running(
                    attempt, Outcome.LOST, "the worker stopped while the task ran"
                )

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(attempt.id for attempt in self._attempts.values() if not attempt.is_settled)

    @property
    def count(self) -> int:
        """Includes those that are acknowledged but whose logs are still being uploaded."""
        return len(self._attempts)

    @property
    def running_count(self) -> int:
        return sum(not attempt.has_left_session.is_set() for attempt in self._attempts.values())

    def drain(self) -> None:
        """Take no more tasks, and so keep no session for them."""
        self.is_draining = True
        for attempt_id in self._attempts:
            self._supervisor.end_session(attempt_id)

    def report_all(self) -> None:
        for attempt in self._attempts.values():
            if attempt.result is None:
                self._send(attempt.progress)
            elif attempt.is_reported and not attempt.is_settled:
                self._send(attempt.result)

    def on_message(self, message: AttemptMessage) -> None:
        attempt = self._attempts.get(message.attempt_id)
        match message:
            case Assign() if attempt is None:
                self._start(message)
            case Stop() if attempt is None:
                self._send(Finished(message.attempt_id, Outcome.CANCELED, message=message.reason))
            case StallLimit():
                self._supervisor.limit_stall(message)
            case Stop() if attempt:
                if attempt.interruption is None:
                    attempt.is_timed_out = message.is_timeout
                self._interrupt(attempt, Outcome.CANCELED, message.reason)
            case EndSession() if attempt:
                self._supervisor.end_session(attempt.id)
            case LogWanted() if attempt:
                attempt.is_log_wanted.set()
            case Acknowledge() if attempt:
                attempt.is_acknowledged = True
                if attempt.result:
                    self._supervisor.release_session(attempt.id)
                    self._forget_if_done(attempt)
                else:
                    self._interrupt(attempt, Outcome.CANCELED, "the server has no use for it")

    def hand_back(self, max_grace_s: float) -> None:
        for attempt in self._attempts.values():
            self._interrupt(attempt, Outcome.RETURNED, _HANDED_BACK, max_grace_s)

    def kill_all(self, reason: str) -> None:
        """With no notice or grace period, since another worker may soon write the same files."""
        for attempt in self._attempts.values():
            if attempt.result is None:
                attempt.interruption = attempt.interruption or (Outcome.LOST, reason)
                self._supervisor.kill(attempt.id)

    def _add(self, attempt_id: str, label: str) -> _Attempt:
        attempt = self._attempts[attempt_id] = _Attempt(attempt_id, Progress(attempt_id), label)
        attempt.delivery = asyncio.create_task(self._deliver(attempt))
        return attempt

    def _start(self, assign: Assign) -> None:
        self.received_count += 1
        plan = assign.plan
        label = f"task {assign.task_id} of {plan.job_name!r}, step {plan.step_name!r}"
        attempt = self._add(assign.attempt_id, label)
        if self.is_draining:
            self._end_without_running(attempt, Outcome.RETURNED, _HANDED_BACK)
            return
        if missing := self._inventory.missing_for(assign):
            self._send(ProfileChanged(self._inventory.profile))
            message = f"the worker no longer offers what the task needs: {', '.join(missing)}"
            self._end_without_running(attempt, Outcome.RETURNED, message)
            return
        self._health.check()
        try:
            if not self._health.problem:
                self._journal.record_start(attempt.id)
        except OSError as error:
            self._health.report(f"the worker cannot write to its data directory: {error.strerror}")
        if self._health.problem:
            self._end_without_running(attempt, Outcome.RETURNED, self._health.problem)
            return
        attempt.earlier_incident_count = self._health.incident_count

        def on_progress(progress: Progress) -> None:
            attempt.progress = progress
            self._send(progress)

        logger.info("started %s", label)
        setup, spool = self._inventory.set_up(assign), self._journal.log_path(attempt.id)
        execution = self._supervisor.start(assign, setup, spool, on_progress)
        execution.result.add_done_callback(lambda _: self._on_result(attempt, execution))
        execution.session_left.add_done_callback(
            lambda done: self._on_session_left(attempt, done.result())
        )
        self._send(attempt.progress)

    def _interrupt(
        self, attempt: _Attempt, outcome: Outcome, reason: str, max_grace_s: float | None = None
    ) -> None:
        if attempt.result is None:
            attempt.interruption = attempt.interruption or (outcome, reason)
            self._supervisor.cancel(attempt.id, max_grace_s)
        else:
            self._supervisor.end_session(attempt.id)

    def _judge(self, attempt: _Attempt, execution: Execution) -> Finished:
        """The result, given what happened to the worker while the task ran."""
        health, result = self._health, execution.result.result()
        if result.outcome is Outcome.SUCCEEDED:
            health.on_success()
            if not os.path.exists(execution.command.log_path):
                return replace(result, message=_LOG_DELETED)
        elif execution.is_hindered and result.outcome is not Outcome.FAILED:
            health.report(result.message)
        elif result.outcome is Outcome.FAILED and not execution.is_hindered:
            health.check(is_thorough=True)
            if health.incident_count > attempt.earlier_incident_count:
                message = f"{result.message}, but meanwhile {health.last_incident}"
                return replace(result, outcome=Outcome.LOST, message=message)
        return result

    def _on_result(self, attempt: _Attempt, execution: Execution) -> None:
        result = self._judge(attempt, execution)
        # A task that ended by itself just before it was interrupted keeps its true result.
        if attempt.interruption and result.outcome in (Outcome.CANCELED, Outcome.LOST):
            outcome, reason = attempt.interruption
            result = replace(result, outcome=outcome, message=reason)
        is_timed_out = attempt.is_timed_out and result.outcome is Outcome.CANCELED
        if result.outcome is Outcome.LOST or execution.is_hindered or is_timed_out:
            self._journal.add_note(attempt.id, result.message)
        if attempt.interruption or self.is_draining:
            self._supervisor.end_session(attempt.id)
        if attempt.is_acknowledged:
            self._supervisor.release_session(attempt.id)
        self._end(attempt, result)

    def _on_session_left(self, attempt: _Attempt, error: str) -> None:
        attempt.session_error = error
        attempt.has_left_session.set()
        self._forget_if_done(attempt)
        self._on_change()

    def _end_without_running(self, attempt: _Attempt, outcome: Outcome, message: str) -> None:
        self._journal.add_note(attempt.id, message)
        self._end(attempt, Finished(attempt.id, outcome, message=message))
        self._on_session_left(attempt, "")

    def _end(self, attempt: _Attempt, result: Finished) -> None:
        cause = f" ({result.message})" if result.message else ""
        logger.info("%s: %s%s", attempt.label, result.outcome, cause)
        self._journal.record_result(result)
        attempt.result = result
        attempt.has_ended.set()

    async def _upload_output(self, attempt: _Attempt, spool: Path) -> int | None:
        """Upload the log and previews until the task ends. Returns as `LogUploader.upload`."""
        previews = PreviewWatch(self._previewer, attempt.id, spool)
        upload = partial(
            self._uploader.upload, attempt.id, spool, attempt.has_ended, attempt.is_log_wanted
        )
        try:
            offset = await upload(on_read=previews.read_to)
            await attempt.has_ended.wait()
            timeout_s = _INTERRUPTED_PREVIEW_TIMEOUT_S if attempt.interruption else MAX_DELAY_S
            if offset is not None and (note := await previews.finish(timeout_s)):
                self._journal.add_note(attempt.id, note)
                offset = await upload(offset)
            return offset
        finally:
            previews.cancel()

    async def _deliver(self, attempt: _Attempt) -> None:
        spool = self._journal.log_path(attempt.id)
        offset = await self._upload_output(attempt, spool)
        assert attempt.result is not None
        attempt.is_reported = True
        self._send(attempt.result)
        if not attempt.result.session_is_open:
            return
        if offset is not None:
            await self._uploader.upload(
                attempt.id, spool, attempt.has_left_session, attempt.is_log_wanted, offset
            )
        await attempt.has_left_session.wait()
        error = attempt.session_error
        message = error or attempt.result.message
        attempt.result = replace(attempt.result, session_is_open=False, message=message)
        if error:
            logger.warning("%s: %s", attempt.label, error)
            self._journal.record_result(attempt.result)
        if not attempt.is_acknowledged:
            self._send(attempt.result)
        self._forget_if_done(attempt)

    def _forget_if_done(self, attempt: _Attempt) -> None:
        log_may_grow = attempt.result is None or attempt.result.session_is_open
        if log_may_grow or not attempt.is_acknowledged or not attempt.has_left_session.is_set():
            return
        if attempt.delivery:
            attempt.delivery.cancel()
        del self._attempts[attempt.id]
        self._journal.forget(attempt.id)
        self._on_change()
