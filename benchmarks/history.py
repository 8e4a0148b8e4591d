"""Filling a database before its server starts, faster than a farm could."""

import json
import time
import uuid
from contextlib import closing, contextmanager
from datetime import date, timedelta

import sqlalchemy as sa

from sqi.model.matching.capacity import Allotment
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, Outcome, StepStatus
from sqi.model.usage.entries import UsageNames
from sqi.model.usage.periods import Place
from sqi.scheduler.effects import InsertAttempt, InsertJob
from sqi.scheduler.entities import Attempt, Job, JobContent, Step, StepContent
from sqi.store import schema
from sqi.store.commit import commit
from sqi.store.migrate import migrate
from sqi.store.sqlite import DATABASE_FILE, SqliteDatabase
from sqi.store.usage.roll_up import to_days
from sqi.store.usage.totals import Tally
from sqi.templates.prepare import prepare_job


@contextmanager
def opened(farm):
    farm.server_dir.mkdir(exist_ok=True)
    with closing(SqliteDatabase(farm.server_dir / DATABASE_FILE)) as database:
        migrate(database)
        yield database


def add_waiting_jobs(database, template, count):
    prepared = prepare_job(json.dumps(template), {})
    insertions = [_new_job(prepared, StepStatus.READY) for _ in range(count)]
    commit(database, insertions)
    return [insertion.job.id for insertion in insertions]


def add_finished_jobs(database, template, count):
    """With a stored attempt for every task of the first step, as if each had run."""
    prepared = prepare_job(json.dumps(template), {})
    insertions = [_new_job(prepared, StepStatus.COMPLETED) for _ in range(count)]
    first_attempts = []
    for insertion in insertions:
        job, step = insertion.job, insertion.job.steps[0]
        job.status, job.started_at, job.completed_at = (
            JobStatus.COMPLETED,
            job.created_at,
            time.time(),
        )
        for each in job.steps:
            each.succeeded = IndexSet([range(each.task_count)])
        attempt = Attempt(
            id=f"{job.id}-0",
            step=step,
            task_index=0,
            worker_id="gone",
            worker_name="gone",
            allotment=Allotment(reserved={"amount.worker.vcpu": 1}),
            started_at=job.created_at,
            ended_at=job.created_at + 1,
            outcome=Outcome.SUCCEEDED,
        )
        first_attempts.append(InsertAttempt(attempt))
    commit(database, [*insertions, *first_attempts])
    with database.writing() as connection:
        for insertion in insertions:
            _copy_first_attempt(connection, insertion.job)
    return [insertion.job.id for insertion in insertions]


def add_usage(database, worker_count, day_count):
    """A row for each worker on each of some days that are long past, as a roll-up leaves them."""
    tally, figures = Tally(), [1.0] * len(schema.USAGE_FIGURES)
    for days_ago in range(7, 7 + day_count):
        day = Place((date.today() - timedelta(days=days_ago)).isoformat(), 0)
        for number in range(worker_count):
            names = UsageNames(f"project{number % 50}", "benchmark", "default", f"worker{number}")
            for target in to_days(day, names):
                tally.add(*target, figures)
    with database.writing() as connection:
        tally.write(connection)


def _new_job(prepared, step_status):
    """Its steps depend on nothing."""
    now = time.time()
    job = Job(
        id=str(uuid.uuid4()),
        name=prepared.name,
        farm_id="default",
        queue_id="default",
        owner="benchmark",
        submitter="benchmark",
        template_format="json",
        created_at=now,
        updated_at=now,
    )
    job.steps = [
        Step(
            job=job,
            order=order,
            name=step.name,
            depends_on=(),
            requirements=step.requirements,
            task_count=step.tasks.count,
            status=step_status,
            updated_at=now,
        )
        for order, step in enumerate(prepared.steps)
    ]
    contents = tuple(StepContent(step.tasks, step.plan) for step in prepared.steps)
    return InsertJob(job, JobContent("", {}, contents))


def _copy_first_attempt(connection, job):
    """Doubling each time."""
    table, task_count, done = schema.attempts, job.steps[0].task_count, 1
    while done < task_count:
        index = table.c.task_index + done
        changed = {"task_index": index, "id": table.c.job_id + "-" + sa.cast(index, sa.Text)}
        columns = {it.name: changed.get(it.name, it) for it in table.c if it.name != "sequence"}
        copies = sa.select(*columns.values()).where(table.c.job_id == job.id, index < task_count)
        connection.execute(sa.insert(table).from_select(list(columns), copies))
        done *= 2
