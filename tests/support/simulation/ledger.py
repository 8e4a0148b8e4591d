"""What the server has promised, kept apart from it and never lost in a crash."""

import sqlalchemy as sa

from sqi.model.states import JobStatus, Outcome
from sqi.model.task_ids import TaskKey
from sqi.scheduler import effects, events
from sqi.store import schema


class Ledger:
    def __init__(self):
        self.job_ids = set()
        self.canceled_job_ids = set()
        self.attempt_ids = set()
        self.acknowledged_ids = set()
        self.successes = {}  # the attempt's id, by task
        self.completed_job_ids = set()
        # A worker may still run these, while their tasks run elsewhere.
        self.given_up_ids = set()

    def note_granted(self, event):
        match event:
            case events.JobSubmitted():
                self.job_ids.add(event.job.id)
            case events.JobCanceled():
                self.canceled_job_ids.add(event.job_id)
            case events.JobRetried() | events.TaskRetried():
                self.canceled_job_ids.discard(event.job_id)
            case events.JobDeleted():
                self.job_ids.remove(event.job_id)

    def note_committed(self, batch, state):
        ends = (it.end for it in batch if isinstance(it, effects.JobEnded))
        self.completed_job_ids |= {it.job_id for it in ends if it.status == JobStatus.COMPLETED}
        for effect in batch:
            match effect:
                case effects.InsertAttempt(attempt=attempt):
                    assert attempt.id not in self.attempt_ids, "an attempt id was reused"
                    assert attempt.task_key not in self.successes, "a finished task was run again"
                    assert attempt.step.job.id in self.job_ids - self.canceled_job_ids
                    awaited = attempt.step.job.options.depends_on
                    assert self.completed_job_ids.issuperset(awaited), "a job started too early"
                    self.attempt_ids.add(attempt.id)
                case effects.SaveAttempt(attempt=attempt) if attempt.outcome == Outcome.SUCCEEDED:
                    first_id = self.successes.setdefault(attempt.task_key, attempt.id)
                    assert first_id == attempt.id, "a task has two results"
                case effects.SendAcknowledgement():
                    self.acknowledged_ids.add(effect.attempt_id)
        for worker in state.workers.values():
            assert self.acknowledged_ids.isdisjoint(worker.attempts), "an answered attempt runs"

    def check_stored(self, database):
        jobs, steps, attempts = schema.jobs.c, schema.steps.c, schema.attempts.c
        with database.reading() as connection:
            statuses = dict(connection.execute(sa.select(jobs.id, jobs.status)).all())
            step_rows = connection.execute(
                sa.select(steps.job_id, steps.step_order, steps.succeeded)
            ).all()
            attempt_rows = connection.execute(
                sa.select(
                    attempts.id, attempts.job_id, attempts.step_order, attempts.task_index
                ).where(attempts.outcome == Outcome.SUCCEEDED)
            ).all()
        assert set(statuses) == self.job_ids, "the store has other jobs than were acknowledged"
        assert all(
            statuses[it] == JobStatus.CANCELED for it in self.canceled_job_ids & self.job_ids
        )
        kept = {task: it for task, it in self.successes.items() if task.job_id in self.job_ids}
        assert {row.id: TaskKey(*row[1:]) for row in attempt_rows} == {
            attempt_id: task for task, attempt_id in kept.items()
        }, "the store has other results than were acknowledged"
        stored = {TaskKey(job, order, it) for job, order, tasks in step_rows for it in tasks}
        assert stored == set(kept), "the store has other results than were acknowledged"
