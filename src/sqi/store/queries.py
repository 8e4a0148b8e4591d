"""Lists and history, which the scheduler does not keep in memory."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from sqi.model.listing import JobFilter, PageRequest
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_ids import TaskKey
from sqi.store.database import Database
from sqi.store.schema import attempts, jobs


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptRecord:
    id: str
    task: TaskKey
    task_count: int
    number: int  # among the attempts of its task, from 1
    worker_id: str
    worker_name: str
    outcome: Outcome | None
    exit_code: int | None
    message: str
    started_at: float
    ended_at: float | None
    revision: int
    run_seconds: float | None
    cpu_seconds: float | None
    peak_memory_mb: int | None
    peak_gpu_memory_mb: int | None
    is_out_of_memory: bool

    def seconds_by(self, now: float) -> float:
        """How long it has run. The worker's figure leaves out the time that its report took."""
        if self.run_seconds is not None:
            return self.run_seconds
        return max(0.0, (now if self.ended_at is None else self.ended_at) - self.started_at)


# One that a worker only holds, behind another, is no attempt yet as far as users can tell.
HAS_STARTED = attempts.c.follows_id.is_(None)


def list_job_ids(
    database: Database, wanted: JobFilter, paging: PageRequest
) -> tuple[list[str], int]:
    """One page of ids, and how many jobs match in all."""
    conditions = [
        jobs.c[name] == value
        for name in ("farm_id", "queue_id")
        if (value := getattr(wanted, name))
    ]
    either = [jobs.c.status == wanted.status] if wanted.status else []
    if wanted.or_ids is not None:  # written out, since they may pass the limit on parameters
        either.append(jobs.c.id.in_(sa.bindparam(None, list(wanted.or_ids), literal_execute=True)))
    if either:
        conditions.append(sa.or_(*either))
    if wanted.id_prefix:
        conditions.append(jobs.c.id.startswith(wanted.id_prefix.lower(), autoescape=True))
    if wanted.search:
        columns = (jobs.c.name, jobs.c.id, jobs.c.owner, jobs.c.project)
        conditions.append(sa.or_(*(_contains(it, wanted.search) for it in columns)))
    keys = [jobs.c[name] for name in dict.fromkeys([paging.sort_by, "created_at", "id"])]
    order = [key.desc() if paging.descending else key.asc() for key in keys]
    with database.reading() as connection:
        for column, text in ((jobs.c.owner, wanted.owner), (jobs.c.project, wanted.project)):
            if text:
                conditions.append(column.in_(_spellings(connection, column, text)))
        page = sa.select(jobs.c.id).where(*conditions).order_by(*order)
        job_ids = list(connection.scalars(page.limit(paging.limit).offset(paging.offset)))
        return job_ids, count_rows(connection, jobs, *conditions)


def _contains(column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    """In any case. A pattern is slower, but SQLite's `lower` knows only ASCII."""
    if text.isascii():
        return column.icontains(text, autoescape=True)
    return column.regexp_match(f"(?i){re.escape(text)}")


def _spellings(connection: sa.Connection, column: sa.ColumnElement[str], text: str) -> list[str]:
    """The column's values that equal the text in any case. SQLite's `lower` knows only ASCII."""
    values = connection.scalars(sa.select(column).distinct())
    return [it for it in values if it and it.casefold() == text.casefold()]


def list_jobs_ended_before(database: Database, moment: float, limit: int) -> list[str]:
    query = sa.select(jobs.c.id).where(jobs.c.completed_at < moment).order_by(jobs.c.completed_at)
    with database.reading() as connection:
        return list(connection.scalars(query.limit(limit)))


def find_attempt(database: Database, attempt_id: str) -> AttemptRecord | None:
    with database.reading() as connection:
        return next(iter(_attempts(connection, _ATTEMPTS.where(attempts.c.id == attempt_id))), None)


def list_task_attempts(
    database: Database, job_id: str, step_order: int, task_indices: Collection[int], reach: int = 1
) -> dict[int, list[AttemptRecord]]:
    """Each task's attempts, the oldest first. `reach` is the most tasks that one attempt takes."""
    is_near: sa.ColumnElement[bool] = attempts.c.task_index.in_(task_indices)
    if reach > 1:
        near = IndexSet(range(max(0, index - reach + 1), index + 1) for index in task_indices)
        is_near = attempts.c.task_index.between(min(task_indices) - reach + 1, max(task_indices))
        if len(runs := list(near.runs())) <= 100:
            is_near = sa.or_(*(attempts.c.task_index.between(it[0], it[-1]) for it in runs))
    query = _ATTEMPTS.where(
        attempts.c.job_id == job_id, attempts.c.step_order == step_order, is_near, HAS_STARTED
    )
    found: dict[int, list[AttemptRecord]] = {index: [] for index in task_indices}
    with database.reading() as connection:
        for record in _attempts(connection, query.order_by(attempts.c.sequence + 0)):
            first = record.task.task_index
            for index in found.keys() & range(first, first + record.task_count):
                task = record.task._replace(task_index=index)
                found[index].append(replace(record, task=task, number=len(found[index]) + 1))
    return found


def list_job_attempts(
    database: Database, job_id: str, paging: PageRequest
) -> tuple[list[AttemptRecord], int]:
    of_job = sa.and_(attempts.c.job_id == job_id, HAS_STARTED)
    page = _ATTEMPTS.where(of_job).order_by(attempts.c.sequence)
    with database.reading() as connection:
        records = _attempts(connection, page.limit(paging.limit).offset(paging.offset))
        return records, count_rows(connection, attempts, of_job)


def list_latest_unsuccessful(database: Database, job_id: str, limit: int) -> list[AttemptRecord]:
    """The job's attempts that went wrong, the newest first."""
    outcomes = Outcome.FAILED, Outcome.LOST, Outcome.DEFERRED
    with database.reading() as connection:
        return latest_unsuccessful_of(connection, job_id, outcomes, limit)


def latest_unsuccessful_of(
    connection: sa.Connection, job_id: str, outcomes: tuple[Outcome, ...], limit: int
) -> list[AttemptRecord]:
    found = []
    for outcome in outcomes:
        query = _ATTEMPTS.where(_with_outcome(job_id, outcome))
        found += _attempts(connection, query.order_by(attempts.c.sequence.desc()).limit(limit))
    return sorted(found, key=lambda record: -record.started_at)[:limit]


def latest_failures(database: Database, job_id: str) -> dict[tuple[int, int], str]:
    """The message of each task's last failed attempt, by step order and task index."""
    query = (
        sa.select(
            attempts.c.step_order, attempts.c.task_index, attempts.c.task_count, attempts.c.message
        )
        .where(_with_outcome(job_id, Outcome.FAILED, Outcome.LOST))
        .order_by(attempts.c.started_at)
    )
    with database.reading() as connection:
        return {
            (row.step_order, index): row.message
            for row in connection.execute(query)
            for index in range(row.task_index, row.task_index + row.task_count)
        }


def _with_outcome(job_id: str, *outcomes: Outcome) -> sa.ColumnElement[bool]:
    # Written out, so that the database sees that its partial index will do.
    is_no_success = attempts.c.outcome != sa.literal_column("'succeeded'")
    return sa.and_(is_no_success, attempts.c.outcome.in_(outcomes), attempts.c.job_id == job_id)


_earlier = attempts.alias("earlier")
_ATTEMPTS = sa.select(
    *(it for it in attempts.c if it.name in {*AttemptRecord.__annotations__, *TaskKey._fields}),
    sa.select(sa.func.count())
    .where(*(_earlier.c[name] == attempts.c[name] for name in TaskKey._fields))
    # The sum keeps SQLite from walking the whole job by its sequence index.
    .where(_earlier.c.sequence + 0 <= attempts.c.sequence)
    .scalar_subquery()
    .label("number"),
)


def _attempts(connection: sa.Connection, query: sa.Executable) -> list[AttemptRecord]:
    records = []
    for mapping in connection.execute(query).mappings():
        row: dict[str, Any] = dict(mapping)
        task = TaskKey(*map(row.pop, TaskKey._fields))
        records.append(AttemptRecord(task=task, **row))
    return records


def count_rows(
    connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]
) -> int:
    query = sa.select(sa.func.count()).select_from(table).where(*conditions)
    return connection.execute(query).scalar_one()
