"""Reading the scheduler's state back."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sqi.model.catalog import Catalog
from sqi.model.frames.frame_links import split_offsets
from sqi.model.job_options import JobOptions
from sqi.model.job_warnings import worth_showing
from sqi.model.states import JobStatus
from sqi.scheduler.entities import Attempt, Fleet, Job, RetryState, Step, StepContent, Worker
from sqi.store.bulk import in_parts
from sqi.store.database import Database
from sqi.store.job_warnings import warning_of
from sqi.store.schema import (
    OPTION_COLUMNS,
    attempts,
    fleets,
    job_contents,
    job_dependencies,
    job_warnings,
    jobs,
    records,
    retry_states,
    step_contents,
    steps,
    workers,
)


@dataclass(frozen=True, slots=True)
class StoredState:
    workers: list[Worker]
    jobs: list[Job]
    catalog: Catalog
    fleets: list[Fleet]


def load_state(database: Database) -> StoredState:
    """The catalog, workers and fleets, the jobs with work left, and those that these need."""
    unended = [status for status in JobStatus if not status.is_terminal]
    active_ids = sa.union(
        sa.select(jobs.c.id).where(jobs.c.status.in_(unended)),
        sa.select(attempts.c.job_id).where(attempts.c.outcome.is_(None)),
    )
    with database.reading() as connection:
        worker_rows = _rows(connection, sa.select(workers).order_by(workers.c.registered_at))
        bodies = connection.scalars(sa.select(records.c.body))
        catalog = Catalog(sorted(bodies, key=lambda record: record.created_at))
        active = _jobs(connection, active_ids)
        needed = {split_offsets(it)[0] for job in active for it in job.options.depends_on_frames}
        for part in in_parts(sorted(needed - {job.id for job in active})):
            active += _jobs(connection, part)
        known_fleets = [Fleet(**row) for row in _rows(connection, sa.select(fleets))]
        return StoredState([Worker(**row) for row in worker_rows], active, catalog, known_fleets)


def load_jobs(database: Database, job_ids: list[str], *, with_spaces: bool = True) -> list[Job]:
    with database.reading() as connection:
        return [job for part in in_parts(job_ids) for job in _jobs(connection, part, with_spaces)]


def load_jobs_without_steps(database: Database, job_ids: list[str]) -> list[Job]:
    queries = (sa.select(jobs).where(jobs.c.id.in_(part)) for part in in_parts(job_ids))
    with database.reading() as connection:
        return [_job(row) for query in queries for row in _rows(connection, query)]


def find_dependent_ids(database: Database, job_ids: Collection[str]) -> set[str]:
    """The jobs that may follow if these run again, however indirectly, ended or not."""
    needs = job_dependencies.c
    is_canceled_by_nobody = jobs.c.cancel_reason.is_not(None)
    is_wanted = sa.and_(needs.is_by_frame, jobs.c.status != JobStatus.CANCELED)
    query = sa.select(needs.job_id).join(jobs).where(is_canceled_by_nobody | is_wanted)
    found: set[str] = set()
    new = set(job_ids)
    with database.reading() as connection:
        while new:
            queries = [query.where(needs.needed_id.in_(part)) for part in in_parts(sorted(new))]
            new = {job_id for it in queries for job_id in connection.scalars(it)} - found
            found |= new
    return found


def load_step_content(database: Database, job_id: str, step_order: int) -> StepContent | None:
    query = sa.select(step_contents.c.tasks, step_contents.c.plan).filter_by(
        job_id=job_id, step_order=step_order
    )
    with database.reading() as connection:
        row = connection.execute(query).first()
    return StepContent(row.tasks, row.plan) if row else None


def load_job_parameters(database: Database, job_id: str) -> dict[str, str]:
    with database.reading() as connection:
        query = sa.select(job_contents.c.parameters).filter_by(job_id=job_id)
        return connection.scalar(query) or {}


def load_job_template(database: Database, job_id: str) -> str:
    with database.reading() as connection:
        return connection.scalar(sa.select(job_contents.c.template).filter_by(job_id=job_id)) or ""


def _rows(connection: sa.Connection, query: sa.Executable) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(query).mappings()]


def _job(row: dict[str, Any]) -> Job:
    options = JobOptions(**{name: row.pop(column) for name, column in OPTION_COLUMNS.items()})
    return Job(options=options, **row)


def _jobs(
    connection: sa.Connection, job_ids: Collection[str] | sa.SelectBase, with_spaces: bool = True
) -> list[Job]:
    loaded = {
        row["id"]: _job(row)
        for row in _rows(connection, sa.select(jobs).where(jobs.c.id.in_(job_ids)))
    }
    in_order = sa.select(steps).where(steps.c.job_id.in_(job_ids)).order_by(steps.c.step_order)
    for row in _rows(connection, in_order):
        job, order = loaded[row.pop("job_id")], row.pop("step_order")
        job.steps.append(Step(job=job, order=order, **row))
    if with_spaces:
        contents = step_contents.c
        spaces = sa.select(contents.job_id, contents.step_order, contents.tasks)
        for job_id, order, space in connection.execute(spaces.where(contents.job_id.in_(job_ids))):
            loaded[job_id].steps[order].space = space
    warnings = sa.select(job_warnings).where(job_warnings.c.job_id.in_(job_ids))
    for row in _rows(connection, warnings.order_by(job_warnings.c.number)):
        loaded[row["job_id"]].warnings += (warning_of(row),)
    for job in loaded.values():
        job.warnings = worth_showing(job.warnings)

    def take_step(row: dict[str, Any]) -> Step:
        return loaded[row.pop("job_id")].steps[int(row.pop("step_order"))]

    def read_attempts(*conditions: sa.ColumnElement[bool]) -> dict[str, Attempt]:
        found = {}
        for row in _rows(connection, sa.select(attempts).where(*conditions)):
            del row["sequence"]
            step = take_step(row)
            found[row["id"]] = Attempt(step=step, **row)
        return found

    running = read_attempts(attempts.c.outcome.is_(None), attempts.c.job_id.in_(job_ids))
    for attempt in running.values():
        attempt.step.running |= dict.fromkeys(attempt.task_indices, attempt)
    _link_followers(running.values())
    of_these_jobs = retry_states.c.job_id.in_(job_ids)
    lost_ids = sa.select(retry_states.c.lost_attempt_id).where(of_these_jobs)
    lost = read_attempts(attempts.c.id.in_(lost_ids))
    for row in _rows(connection, sa.select(retry_states).where(of_these_jobs)):
        step, task_index = take_step(row), row.pop("task_index")
        lost_attempt = lost.get(row.pop("lost_attempt_id"))
        step.retry_states[task_index] = RetryState(lost_attempt=lost_attempt, **row)
    return list(loaded.values())


def _link_followers(unended: Collection[Attempt]) -> None:
    behind = {it.follows_id: it for it in unended if it.is_held}
    for leader in (it for it in unended if not it.is_held):
        last = leader
        while last.id in behind:
            last = behind[last.id]
            leader.followers += (last,)
