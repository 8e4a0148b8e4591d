"""The attempts on this worker whose results the server has not acknowledged yet.

An attempt is journalled, run, journalled again, its log uploaded to the end, and only then
reported. It is reported again on every new link, and forgotten only when acknowledged. After a
success the session may stay open; the attempt is then kept until the session has gone to another
task or has ended, because the environments' exit belongs in its log.

If files travel with the job, they are fetched before the run, and the outputs are stored before the
result is journalled.

An attempt that follows another is held, in memory only, until that one has succeeded, and then
starts at once. Whatever else happens, it is handed back, and so are those behind it.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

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
    Withdraw,
)
from sqi.worker.attempt import Attempt
from sqi.worker.deadline import Deadline
from sqi.worker.delivery import Delivery, has_given_way, with_failed_exit
from sqi.worker.execution.execution import Execution
from sqi.worker.execution.supervisor import Supervisor
from sqi.worker.files.transfers import AttemptFiles, Transfers
from sqi.worker.health import Health
from sqi.worker.inventory import Inventory
from sqi.worker.journal import Journal
from sqi.worker.link import AttemptMessage, Link
from sqi.worker.logs import LogUploader
from sqi.worker.preemption import Preemption
from sqi.worker.preview_upload import Previewer
from sqi.worker.stopping import STOPPED
from sqi.worker.workstation import Workstation

logger = logging.getLogger(__name__)

_NO_LINK = "the worker lost touch with the server"
# Until it has run for this long, an attempt costs no upload, and one that was held no message.
_BRIEF_S = 0.02
_URGENT_GRACE_S = 1.0  # after its notice, and again for its environments


class Attempts:
    def __init__(
        self,
        journal: Journal,
        supervisor: Supervisor,
        inventory: Inventory,
        health: Health,
        workstation: Workstation,
        uploader: LogUploader,
        previewer: Previewer,
        transfers: Transfers,
        link: Link,
        on_change: Callable[[], None],
        preemption: Preemption | None = None,
    ) -> None:
        self.is_draining = False
        self.received_count = 0
        self._journal = journal
        self._supervisor = supervisor
        self._inventory = inventory
        self._health = health
        self._workstation = workstation
        self._transfers = transfers
        self._link = link
        self._delivery = Delivery(journal, uploader, previewer, link.send, self._forget_if_done)
        self._on_change = on_change
        self._preemption = preemption
        self._attempts: dict[str, Attempt] = {}  # each after the one that it follows
        self._new: dict[Attempt, float] = {}  # running, and still brief; with their starts
        self._end_of_brief = Deadline()
        self._recover()

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(attempt.id for attempt in self._attempts.values() if not attempt.is_settled)

    @property
    def count(self) -> int:
        """Includes those that are acknowledged but whose logs are still being uploaded."""
        return len(self._attempts)

    @property
    def running_count(self) -> int:
        return sum(attempt.is_running for attempt in self._attempts.values())

    def drain(self) -> None:
        """Take no more tasks, and so keep no session for them."""
        self.is_draining = True
        self.return_held(STOPPED)
        for attempt_id in self._attempts:
            self._supervisor.end_session(attempt_id)

    def report_all(self) -> None:
        for attempt in self._attempts.values():
            self._delivery.tell(attempt)

    def on_message(self, message: AttemptMessage) -> None:
        attempt = self._attempts.get(message.attempt_id)
        match message:
            case Assign() if attempt is None:
                self._receive(message)
            case Acknowledge() if attempt:
                self._on_acknowledged(attempt)
                if message.was_last:
                    self._supervisor.end_session(attempt.id)
            case Withdraw() if attempt is None:
                self._link.send(Finished(message.attempt_id, Outcome.RETURNED, was_only_held=True))
            case Withdraw() if attempt:
                self._return(attempt, "the server took it back")
            case Stop() if attempt is None:
                reason = message.reason
                self._link.send(Finished(message.attempt_id, Outcome.CANCELED, message=reason))
            case Stop() if attempt:
                if attempt.interruption is None:
                    attempt.is_timed_out = message.is_timeout
                grace_s = _URGENT_GRACE_S if message.is_urgent else None
                self._interrupt(attempt, Outcome.CANCELED, message.reason, grace_s)
            case StallLimit() if attempt and attempt.assign:
                attempt.assign = replace(attempt.assign, stall_timeout_s=message.stall_timeout_s)
                self._supervisor.limit_stall(message)
            case EndSession() if attempt:
                self._supervisor.end_session(attempt.id)
            case LogWanted() if attempt:
                attempt.is_log_wanted.set()

    def return_held(self, reason: str = _NO_LINK) -> None:
        for attempt in list(self._attempts.values()):
            self._return(attempt, reason)

    def hand_back(self, max_grace_s: float, reason: str = STOPPED) -> None:
        for attempt in list(self._attempts.values()):
            self._interrupt(attempt, Outcome.RETURNED, reason, max_grace_s)

    def vacate(self, reason: str) -> None:
        """Somebody needs the machine. A task that only stores its outputs does not disturb them."""
        for attempt in list(self._attempts.values()):
            if attempt.is_storing:
                self._supervisor.end_session(attempt.id)
            elif not attempt.is_vacating:
                attempt.is_vacating = True
                self._interrupt(attempt, Outcome.RETURNED, reason, _URGENT_GRACE_S)

    def kill_all(self, reason: str) -> None:
        """With no notice or grace period, since another worker may soon write the same files."""
        self.return_held(reason)
        for attempt in list(self._attempts.values()):
            if attempt.result is None:
                attempt.interruption = attempt.interruption or (Outcome.LOST, reason)
                self._supervisor.kill(attempt.id)
                if attempt.files:
                    attempt.files.stop()

    def _recover(self) -> None:
        for attempt_id, result in self._journal.recover().items():
            attempt = self._add(attempt_id)
            followed = self._attempts.get(self._journal.follows_id_of(attempt_id))
            if followed:
                followed.follower, attempt.is_muted = attempt, True
            if result:
                attempt.result = result
                attempt.has_left_session.set()
                self._delivery.follow(attempt)
                attempt.has_ended.set()
            else:
                message = "the worker stopped while the task ran"
                self._end_without_running(attempt, Outcome.LOST, message)

    def _add(self, attempt_id: str, assign: Assign | None = None) -> Attempt:
        attempt = Attempt(attempt_id, self._journal.log_path(attempt_id), assign)
        self._attempts[attempt_id] = attempt
        return attempt

    def _receive(self, assign: Assign) -> None:
        self.received_count += 1
        attempt = self._add(assign.attempt_id, assign)
        if not assign.follows_id:
            self._start(attempt, None)
            return
        attempt.is_held = True
        followed = self._attempts.get(assign.follows_id)
        if self.is_draining:
            self._return(attempt, STOPPED)
        elif followed is None or followed.interruption or _has_follower(followed):
            self._return(attempt, "the attempt that it follows does not go on")
        else:
            followed.follower = attempt
            if followed.result:
                self._pass_on(followed)

    def _pass_on(self, attempt: Attempt) -> None:
        """The attempt has a result, which decides what becomes of the one held behind it."""
        assert attempt.result is not None
        if not (follower := attempt.follower) or not follower.is_held:
            return
        if attempt.result.outcome is not Outcome.SUCCEEDED:
            self._return(follower, "the attempt that it follows did not succeed")
        elif not self._link.has_lease:  # an agent that was frozen may not have noticed yet
            self._return(follower, _NO_LINK)
        else:
            self._start(follower, attempt)

    def _return(self, attempt: Attempt | None, reason: str) -> None:
        """Hand back the attempt if it is held, and those behind it."""
        while attempt and attempt.is_held:
            attempt.is_held = False
            logger.debug("%s is not started: %s", attempt.label, reason)
            attempt.result = Finished(
                attempt.id, Outcome.RETURNED, None, reason, was_only_held=True
            )
            self._journal.record_result(attempt.result)
            self._delivery.finish(attempt)
            self._on_session_left(attempt, "")
            attempt = attempt.follower

    def _start(self, attempt: Attempt, followed: Attempt | None) -> None:
        assign = attempt.assign
        assert assign is not None
        if obstacle := self._prepare(assign):
            if attempt.is_held:
                self._return(attempt, obstacle)
            else:
                self._end_without_running(attempt, Outcome.RETURNED, obstacle)
            return
        attempt.is_held = False
        attempt.is_muted = followed is not None and not has_given_way(followed)
        attempt.earlier_incident_count = self._health.incident_count
        self._new[attempt] = time.monotonic()
        if not self._end_of_brief.is_set:
            self._end_of_brief.set(_BRIEF_S, self._follow_lasting)
        if assign.snapshot_id:
            attempt.files = AttemptFiles(
                self._transfers, assign, partial(self._on_progress, attempt)
            )
            # It begins after the rest of the server's frame, which may free the job's copy.
            attempt.transfer = asyncio.create_task(self._fetch_and_run(attempt, attempt.files))
            attempt.progress = Progress(attempt.id, is_transferring=True)
        else:
            self._run(attempt, assign)
        if followed is None:
            self._announce(attempt)

    async def _fetch_and_run(self, attempt: Attempt, files: AttemptFiles) -> None:
        staged = await files.fetch(self._supervisor.prolong_session)
        if isinstance(staged, Assign):
            assert attempt.assign is not None
            self._run(attempt, replace(attempt.assign, path_rules=staged.path_rules))
        else:
            self._new.pop(attempt, None)
            result = attempt.as_interrupted(staged)
            self._end_without_running(attempt, result.outcome, result.message)

    def _run(self, attempt: Attempt, assign: Assign) -> None:
        self._supervisor.start(
            assign,
            self._inventory.set_up(assign),
            attempt.spool,
            partial(self._on_progress, attempt),
            partial(self._on_result, attempt),
            partial(self._on_session_left, attempt),
        )

    def _prepare(self, assign: Assign) -> str:
        """Journal the start, or say why there can be none."""
        if self.is_draining:
            return STOPPED
        if obstacle := self._workstation.obstacle:
            return obstacle
        if missing := self._inventory.missing_for(assign):
            self._link.send(ProfileChanged(self._inventory.profile))
            return f"the worker no longer offers what the task needs: {', '.join(missing)}"
        self._health.check(unless_within_s=_BRIEF_S if assign.follows_id else 0)
        try:
            if not self._health.problem:
                self._journal.record_start(assign.attempt_id, assign.follows_id)
        except OSError as error:
            self._health.report(f"the worker cannot write to its data directory: {error.strerror}")
        return self._health.problem

    def _follow_lasting(self) -> None:
        now = time.monotonic()
        for attempt, started_at in list(self._new.items()):
            if now - started_at < _BRIEF_S:
                self._end_of_brief.set(started_at + _BRIEF_S - now, self._follow_lasting)
                return
            del self._new[attempt]
            self._announce(attempt)
            self._delivery.follow(attempt)

    def _announce(self, attempt: Attempt) -> None:
        if not attempt.is_announced:
            attempt.is_announced = True
            logger.info("started %s", attempt.label)
            if attempt.progress is None:
                self._on_progress(attempt, Progress(attempt.id))

    def _on_progress(self, attempt: Attempt, progress: Progress) -> None:
        if attempt.files:
            progress = replace(progress, transfer_s=attempt.files.transfer_s)
        attempt.progress = progress
        self._delivery.tell(attempt)

    def _on_acknowledged(self, attempt: Attempt) -> None:
        attempt.is_acknowledged = True
        if attempt.result:
            self._delivery.report(attempt)
            self._release(attempt)
            self._forget_if_done(attempt)
        else:
            self._interrupt(attempt, Outcome.CANCELED, "the server has no use for it")

    def _release(self, attempt: Attempt) -> None:
        self._supervisor.release_session(attempt.id)
        if attempt.files:
            attempt.files.release()

    def _interrupt(
        self, attempt: Attempt, outcome: Outcome, reason: str, max_grace_s: float | None = None
    ) -> None:
        if attempt.is_held:
            self._return(attempt, reason)
        elif attempt.result is None:
            attempt.interruption = attempt.interruption or (outcome, reason)
            self._return(attempt.follower, reason)
            self._supervisor.cancel(attempt.id, max_grace_s)
            if attempt.files:
                attempt.files.stop()
        else:
            self._supervisor.end_session(attempt.id)

    def _on_result(self, attempt: Attempt, execution: Execution) -> None:
        self._new.pop(attempt, None)
        if self._preemption:
            go_on = partial(self._judge, attempt, execution)
            self._preemption.hold(execution.result.result(), go_on)
        else:
            self._judge(attempt, execution)

    def _judge(self, attempt: Attempt, execution: Execution) -> None:
        if self._preemption and self._preemption.has_come:
            result = attempt.as_preempted(execution.result.result())
        else:
            result = attempt.judge(execution, self._health)
        is_timed_out = attempt.is_timed_out and result.outcome is Outcome.CANCELED
        if result.outcome is Outcome.LOST or execution.is_hindered or is_timed_out:
            self._journal.add_note(attempt.id, result.message)
        if attempt.files:
            attempt.is_storing = True
            attempt.transfer = asyncio.create_task(self._store(attempt, attempt.files, result))
        else:
            self._conclude(attempt, result)

    async def _store(self, attempt: Attempt, files: AttemptFiles, ran: Finished) -> None:
        result = attempt.as_interrupted(await files.store(ran))
        if result.outcome is not ran.outcome:
            self._journal.add_note(attempt.id, result.message)
            self._supervisor.end_session(attempt.id)
        self._conclude(attempt, result)

    def _conclude(self, attempt: Attempt, result: Finished) -> None:
        if attempt.session_error and result.session_is_open:  # it has ended meanwhile
            result = with_failed_exit(result, attempt.session_error)
        if attempt.interruption or self.is_draining:
            self._supervisor.end_session(attempt.id)
        if attempt.is_acknowledged:
            self._release(attempt)
        self._end(attempt, result)
        self._forget_if_done(attempt)
        self._note_change()

    def _on_session_left(self, attempt: Attempt, error: str) -> None:
        attempt.session_error = error
        attempt.has_left_session.set()
        self._forget_if_done(attempt)
        self._note_change()

    def _end_without_running(self, attempt: Attempt, outcome: Outcome, message: str) -> None:
        self._journal.add_note(attempt.id, message)
        self._end(attempt, Finished(attempt.id, outcome, message=message))
        self._on_session_left(attempt, "")

    def _end(self, attempt: Attempt, result: Finished) -> None:
        self._journal.record_result(result)
        attempt.result = result
        self._pass_on(attempt)  # first, since the slot is empty until then
        if result.session_is_open and attempt.has_left_session.is_set():
            attempt.result = replace(result, session_is_open=False)
        self._delivery.finish(attempt)
        is_routine = result.outcome is Outcome.SUCCEEDED and not attempt.is_announced
        level = logging.DEBUG if is_routine and not result.message else logging.INFO
        if logger.isEnabledFor(level):
            cause = f" ({result.message})" if result.message else ""
            logger.log(level, "%s: %s%s", attempt.label, result.outcome, cause)

    def _forget_if_done(self, attempt: Attempt) -> None:
        log_may_grow = attempt.result is None or attempt.result.session_is_open
        if log_may_grow or not attempt.is_acknowledged or not attempt.has_left_session.is_set():
            return
        if attempt.upload:
            attempt.upload.cancel()
        if self._attempts.pop(attempt.id, None):
            self._journal.forget(attempt.id)
            if attempt.files:
                attempt.files.release()
            self._note_change()

    def _note_change(self) -> None:
        if self.is_draining or not self._attempts:  # nothing waits for any other change
            self._on_change()


def _has_follower(attempt: Attempt) -> bool:
    """One that was handed back leaves its place to another."""
    follower = attempt.follower
    return follower is not None and not (follower.result and follower.result.was_only_held)
