"""What the server has promised, kept apart from it and never lost in a crash."""

from dataclasses import dataclass

import sqlalchemy as sa

from sqi.model.states import Approval, JobStatus, Outcome
from sqi.model.task_ids import TaskKey
from sqi.scheduler import effects, events
from sqi.store import schema
from sqi.store.load import load_jobs
from tests.support.simulation.books import JobBook, StepBook, pictures_of
from tests.support.simulation.frame_audit import MENDS, audit_request
from tests.support.simulation.held_audit import HeldAudit
from tests.support.simulation.limit_audit import LimitAudit

JOB_REQUESTS = events.JobEvent | events.JobSubmitted


@dataclass(eq=False)
class Run:
    """An attempt."""

    step: StepBook
    pictures: set
    worker_name: str
    is_going: bool = True  # it runs, and is still wanted
    was_held: bool = False  # then its start was judged when it was given out
    is_stale: bool = False  # what it was started from has been taken back since


class Ledger:
    def __init__(self, seen):
        self.seen = seen
        self.books = {}  # by job id, deleted jobs too
        self.runs = {}  # by attempt id, ended attempts too
        self.limits = LimitAudit(seen)
        self.held = HeldAudit(seen, self.limits)
        self.acknowledged_ids = set()
        self.successes = {}  # the first task, by the attempt's id
        self.history = []
        # A worker may still run these, while their tasks run elsewhere.
        self.given_up_ids = set()
        self._running = {}

    def note_granted(self, event, actor, answer, its_effects, state):
        is_change = self._follow_request(event, answer)
        for attempt in (it.attempt for it in its_effects if isinstance(it, effects.SaveAttempt)):
            if attempt.outcome == Outcome.SUCCEEDED:
                self._note_success(attempt)
        if isinstance(event, JOB_REQUESTS):
            audit_request(event, self.books, state, self.runs.values(), self.seen)
            self._check_told(event, actor, its_effects, is_change=is_change)
        else:
            entries = (it.entry for it in its_effects if isinstance(it, effects.AddHistory))
            assert all(it.actor in (None, actor) for it in entries), "history has the wrong actor"
        self._follow_jobs(state, event)
        self._follow_attempts(state)

    def note_committed(self, batch, state, now):
        for job in dict.fromkeys(it.job for it in batch if isinstance(it, effects.SaveJob)):
            if not self.books[job.id].is_deleted:
                self._follow_job(job, None)
        for effect in batch:
            match effect:
                case effects.InsertAttempt(attempt=attempt):
                    self._note_start(attempt)
                case effects.InsertHeldAttempt(attempt=attempt):
                    self._note_start(attempt)
                    self._note_held(attempt, state)
                case effects.DeleteAttempt(attempt=attempt):
                    self.seen["taken back" if attempt.is_held else "start taken back"] += 1
                case effects.StartHeldAttempt(attempt=attempt):
                    self.seen["held started"] += 1
                    self.seen["held started though stopped"] += attempt.stopping
                case effects.SendAcknowledgement():
                    self.acknowledged_ids.add(effect.attempt_id)
                case effects.AddHistory(entry=entry):
                    self.history.append((entry.actor, entry.subject_id, entry.action))
                    self.seen[entry.action] += 1
        self._follow_attempts(state)
        self.held.check(state, batch, self.runs, now)
        for book in (it for it in self.books.values() if not it.is_deleted):
            if book.awaits_approval:
                self.limits.check_approval_is_due(book, state.jobs[book.id])
            if book.cancel_reason:
                self._check_stays_canceled_for_cause(book)
        self.limits.check_timeouts(state, batch, self.runs, now)
        for worker in state.workers.values():
            assert self.acknowledged_ids.isdisjoint(worker.attempts), "an answered attempt runs"

    def check_stored(self, database):
        """Returns the stored jobs."""
        attempts, history = schema.attempts.c, schema.history.c
        with database.reading() as connection:
            job_ids = connection.scalars(sa.select(schema.jobs.c.id)).all()
            attempt_rows = connection.execute(
                sa.select(
                    attempts.id, attempts.job_id, attempts.step_order, attempts.task_index
                ).where(attempts.outcome == Outcome.SUCCEEDED)
            ).all()
            unended = connection.scalars(sa.select(attempts.id).where(attempts.outcome.is_(None)))
            assert not unended.all(), "an attempt that never started has left a trace"
            told = sa.select(history.actor, history.subject_id, history.action)
            entries = connection.execute(told.order_by(*schema.history.primary_key)).all()
        books = {it.id: it for it in self.books.values() if not it.is_deleted}
        assert set(job_ids) == set(books), "the store has other jobs than were acknowledged"
        assert {row.id: TaskKey(*row[1:]) for row in attempt_rows} == {
            attempt_id: task for attempt_id, task in self.successes.items() if task.job_id in books
        }, "the store has other results than were acknowledged"
        assert entries == self.history, "the store has another history than was committed"
        jobs = load_jobs(database, job_ids)
        for job in jobs:
            book = books[job.id]
            assert job.status == JobStatus.CANCELED or not book.is_canceled
            asked = book.options, book.queue_id, book.revision
            assert (job.options, job.queue_id, job.revision) == asked, "an edit was not stored"
            for step, own in zip(job.steps, book.steps, strict=True):
                assert pictures_of(step.space, step.all_tasks()) == own.pictures
                done = pictures_of(step.space, step.succeeded)
                assert done == own.done, "the store has other results than were acknowledged"
        return jobs

    def _follow_request(self, event, answer):
        """Returns whether it has changed its job."""
        if isinstance(event, events.RecordSaved):
            self.limits.note_record(event.record)
        elif isinstance(event, events.JobSubmitted):
            self.books[event.job.id] = JobBook(self.books, event)
        if not isinstance(event, events.JobEvent):
            return True
        book = self.books[event.job_id]
        match event:
            case events.JobCanceled():
                book.is_canceled = True
                return book.status != JobStatus.CANCELED or bool(book.cancel_reason)
            case events.JobDeleted():
                book.delete()
            case events.JobChanged(patch=patch):
                before = book.options, book.queue_id, book.revision
                book.edit(patch, event.replan)
                after = book.options, book.queue_id, book.revision
                return after != before or patch.paused is not None
            case events.TasksRequeued() | events.JobRetried() | events.FramesSkipped():
                return bool(answer)
        return True

    def _check_told(self, event, actor, its_effects, *, is_change):
        job_id = event.job.id if isinstance(event, events.JobSubmitted) else event.job_id
        entries = [it.entry for it in its_effects if isinstance(it, effects.AddHistory)]
        own = [it for it in entries if it.subject_id == job_id]
        assert own or not is_change, "a change has left no history"
        assert is_change or not entries, "history tells of what changed nothing"
        for entry in entries:
            expected = actor if entry in own else None
            assert entry.actor == expected, "history has the wrong actor"

    def _check_stays_canceled_for_cause(self, book):
        if book.is_left_ended or book.lost_inputs or any(it.canceled for it in book.steps):
            return
        needed = [self.books[it] for it in book.awaited_ids]
        needed += [source.job for step in book.steps for source, _ in step.sources()]
        has_cause = any(
            it.is_deleted or it.status in ("failed", "canceled") for it in needed if it is not book
        )
        assert has_cause, "a job stays given up, though what it needs runs again"

    def _follow_jobs(self, state, event):
        for job in state.jobs.values():
            if job.status != self.books[job.id].status or isinstance(event, JOB_REQUESTS):
                self._follow_job(job, event)

    def _follow_job(self, job, event):
        book = self.books[job.id]
        if book.is_canceled and job.status != JobStatus.CANCELED:
            # An edit may add frames, or drop all that were canceled.
            is_reshaped = getattr(event, "replan", None) and (
                job.status.is_terminal
                or any(it.pictures - it.done - it.canceled for it in book.steps)
            )
            is_asked = (isinstance(event, MENDS) or is_reshaped) and event.job_id == job.id
            assert is_asked, "a job that a person canceled has come back"
            book.is_canceled = False
        book.status, book.cancel_reason = job.status, job.cancel_reason
        book.awaits_approval = job.approval == Approval.AWAITED
        book.is_paused &= not job.status.is_terminal
        assert job.status == JobStatus.PAUSED or not book.is_paused, "a pause has ended by itself"
        book.is_left_ended &= job.status.is_terminal
        if job.status == JobStatus.COMPLETED:
            assert all(it.done == it.pictures for it in book.steps), "a job completed too early"
            for other in self.books.values():
                other.awaited_ids.discard(job.id)

    def _note_start(self, attempt):
        assert attempt.id not in self.runs, "an attempt id was reused"
        job = self.books[attempt.step.job.id]
        step = job.steps[attempt.step.order]
        asked = step.tasks.keys() >= set(attempt.task_indices)
        assert asked, "a task runs that is no longer part of its job"
        made = pictures_of(attempt.step.space, attempt.task_indices)
        self.runs[attempt.id] = Run(step, made, attempt.worker_name)
        assert not job.is_deleted
        assert not job.is_canceled
        assert job.status != JobStatus.PAUSED, "a task started in a paused job"
        assert not job.awaited_ids, "a job started too early"
        assert attempt.revision == job.revision, "an attempt has outdated parameters"
        self.limits.check_hold(attempt, step)
        self.seen["adaptive chunk"] += attempt.task_count > 1

    def _note_held(self, attempt, state):
        """It is judged as if it began now, in the place of the one that it follows."""
        run, running = self.runs[attempt.id], state.workers[attempt.worker_id].attempts.values()
        run.is_going, run.was_held = False, True
        leader = next(it for it in running if attempt in it.followers)
        self.seen["several held"] += len(leader.followers) > 1
        attempts = (it for worker in state.workers.values() for it in worker.attempts.values())
        self._check_start(run, [run, *(self.runs[it.id] for it in attempts if it is not leader)])

    def _follow_attempts(self, state):
        attempts = [it for worker in state.workers.values() for it in worker.attempts.values()]
        earlier, self._running = self._running, {it.id: self.runs[it.id] for it in attempts}
        for attempt_id in earlier.keys() - self._running.keys():
            earlier[attempt_id].is_going = False
        for attempt in attempts:
            run = self._running[attempt.id]
            run.is_going = not attempt.stopping
            assert not (run.is_going and run.is_stale), "a task runs on frames that are outdated"
            if attempt.id in earlier:
                continue
            if not run.was_held:
                self._check_start(run, self._running.values())
            elif run.is_going:
                self._check_is_needed(run, self._running.values())
            run.was_held = False

    def _check_is_needed(self, run, running):
        step = run.step
        assert not run.pictures & step.done, "a finished task was run again"
        assert not run.pictures & step.canceled, "a frame that a person canceled has come back"
        others = (it for it in running if it.step is step and it is not run)
        assert not any(it.pictures & run.pictures for it in others), "a frame has two writers"

    def _check_start(self, run, running):
        """Also of a lost attempt that is taken up again."""
        step = run.step
        self._check_is_needed(run, running)
        is_early = step.lacking_sources(run.pictures)
        assert not is_early, "a task started too early"
        assert not step.job.lacks_deleted_frames(step, run.pictures), "a task started too early"
        self.limits.check_start(run, running)

    def _note_success(self, attempt):
        if attempt.id not in self.successes:
            run = self.runs[attempt.id]
            assert not run.pictures & run.step.done, "a task has two results"
            assert not run.is_stale, "a frame is older than one that it needs"
            run.step.done |= run.pictures
            self.successes[attempt.id] = attempt.task_key
