"""Writing one batch of the scheduler's changes in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, Final, get_origin, get_type_hints

import sqlalchemy as sa
from msgspec.structs import replace

from sqi.model.frames.frame_links import split_offsets
from sqi.model.job_end import JobEnd
from sqi.model.job_warnings import JobWarning
from sqi.scheduler import effects
from sqi.scheduler.entities import Job, Step
from sqi.store import bulk, schema
from sqi.store.alerts import write_alerts
from sqi.store.bulk import Row, Statement, Values, execute_values
from sqi.store.database import Database
from sqi.store.reports import write_reports
from sqi.store.revisions import write_revisions
from sqi.store.usage.totals import write_usage

Writes = Iterable[tuple[Statement, Values]]
Reader = Callable[[Any], Iterable[object]]  # of some fields of an object

# A revoked one stays, or its worker would take it for unknown and enrol again.
_UNREVOKED_CREDENTIAL_DELETION = bulk.deletion(schema.tokens, ("id",), "revoked_at IS NULL")
_HELD_START = bulk.update(schema.attempts, ("follows_id", "started_at"), ("id",))


def commit(
    database: Database, changes: Iterable[effects.Change]
) -> dict[Job, tuple[JobWarning, ...]]:
    """Returns the warnings of each job for which they may have changed."""
    by_kind: dict[type, dict[Any, None]] = defaultdict(dict)
    for change in changes:
        by_kind[type(change)][change] = None
    with database.writing() as connection:
        for kind in filter(by_kind.__contains__, _WRITERS):
            _write(connection, map(_WRITERS[kind], by_kind[kind]))
        write_revisions(connection, by_kind[effects.ReviseJob])
        write_usage(connection, by_kind[effects.CountUsage])
        warnings = write_reports(
            connection,
            [change.job for change in by_kind[effects.InsertJob]],
            by_kind[effects.SaveReport],
            list(by_kind[effects.CheckOutputs]),
            by_kind[effects.SaveSpace],
            by_kind[effects.SaveSkips],
        )
        ends = (change.end for change in by_kind[effects.QueueWebhook])
        by_id = {job.id: its for job, its in warnings.items()}
        _write(connection, (_queue_webhook(end, by_id.get(end.job_id)) for end in ends))
        write_alerts(connection, by_kind[effects.QueueAlert], warnings)
        _write(connection, map(_delete_job, by_kind[effects.DeleteJob]))
    return warnings


def _write(connection: sa.Connection, writes: Iterable[Writes]) -> None:
    rows_by_statement: dict[Statement, list[Values]] = defaultdict(list)
    for statement, row in chain.from_iterable(writes):
        rows_by_statement[statement].append(row)
    for statement, rows in rows_by_statement.items():
        execute_values(connection, statement, rows)


def _insert_job(change: effects.InsertJob) -> Writes:
    job, content = change.job, change.content
    yield _insert(schema.jobs, job, **_option_values(job))
    yield _insert(schema.job_contents, content, job_id=job.id)
    for step, step_content in zip(job.steps, content.steps, strict=True):
        yield _insert(schema.steps, step, **_step_key(step))
        yield _insert(schema.step_contents, step_content, **_step_key(step))


def _save_job(change: effects.SaveJob) -> Writes:
    yield _update(schema.jobs, change.job, {"id": change.job.id}, **_option_values(change.job))


def _save_dependencies(change: effects.SaveDependencies) -> Writes:
    job, table = change.job, schema.job_dependencies
    by_frame = (split_offsets(entry)[0] for entry in job.options.depends_on_frames)
    needs = dict.fromkeys(job.awaiting, False) | dict.fromkeys(by_frame, True)
    yield _delete(table, job_id=job.id)
    for needed_id, is_by_frame in needs.items():
        yield _insert(table, None, job_id=job.id, needed_id=needed_id, is_by_frame=is_by_frame)


def _save_step(change: effects.SaveStep) -> Writes:
    yield _update(schema.steps, change.step, _step_key(change.step))


def _save_retry_state(change: effects.SaveRetryState) -> Writes:
    key = {**_step_key(change.step), "task_index": change.task_index}
    yield _delete(schema.retry_states, **key)
    if retry := change.step.retry_states.get(change.task_index):
        lost_attempt_id = retry.lost_attempt.id if retry.lost_attempt else None
        yield _insert(schema.retry_states, retry, lost_attempt_id=lost_attempt_id, **key)


def _insert_attempt(change: effects.InsertAttempt | effects.InsertHeldAttempt) -> Writes:
    yield _insert(schema.attempts, change.attempt, **_step_key(change.attempt.step))


def _save_attempt(change: effects.SaveAttempt) -> Writes:
    yield _update(schema.attempts, change.attempt, {"id": change.attempt.id})


def _start_held_attempt(change: effects.StartHeldAttempt) -> Writes:
    attempt = change.attempt
    if attempt.outcome is None:  # else its end is saved with this batch too
        yield _HELD_START, [None, attempt.started_at, attempt.id]


def _delete_attempt(change: effects.DeleteAttempt) -> Writes:
    yield _delete(schema.attempts, id=change.attempt.id)


def _save_worker(change: effects.SaveWorker) -> Writes:
    yield _delete(schema.workers, id=change.worker.id)
    if not change.worker.is_deleted:
        yield _insert(schema.workers, change.worker)
    elif change.worker.profile.is_short_lived:
        yield _UNREVOKED_CREDENTIAL_DELETION, [change.worker.id]


def _save_fleet(change: effects.SaveFleet) -> Writes:
    yield _delete(schema.fleets, name=change.fleet.name)
    if not change.fleet.is_deleted:
        yield _insert(schema.fleets, change.fleet)


def _save_record(change: effects.SaveRecord) -> Writes:
    key = {"kind": change.kind.noun, "id": change.record_id}
    yield _delete(schema.records, **key)
    if record := change.catalog.find(change.kind, change.record_id):
        yield _insert(schema.records, record, body=record, **key)


def _add_history(change: effects.AddHistory) -> Writes:
    yield _insert(schema.history, change.entry)


def _queue_webhook(end: JobEnd, new_warnings: tuple[JobWarning, ...] | None) -> Writes:
    if new_warnings is not None:
        end = replace(end, warnings=new_warnings)
    row = {"address_id": None, "job_end": end, "alert": None, "failure_count": 0, "due_at": 0.0}
    yield _insert(schema.webhook_outbox, None, **row)


def _delete_job(change: effects.DeleteJob) -> Writes:
    yield _delete(schema.jobs, id=change.job.id)


# In this order a row exists before it is changed.
_WRITERS: dict[type, Callable[[Any], Writes]] = {
    effects.InsertJob: _insert_job,
    effects.InsertAttempt: _insert_attempt,
    effects.InsertHeldAttempt: _insert_attempt,
    effects.SaveJob: _save_job,
    effects.SaveDependencies: _save_dependencies,
    effects.SaveStep: _save_step,
    effects.SaveRetryState: _save_retry_state,
    effects.StartHeldAttempt: _start_held_attempt,
    effects.SaveAttempt: _save_attempt,
    effects.DeleteAttempt: _delete_attempt,
    effects.SaveWorker: _save_worker,
    effects.SaveFleet: _save_fleet,
    effects.SaveRecord: _save_record,
    effects.AddHistory: _add_history,
}


def _step_key(step: Step) -> Row:
    return {"job_id": step.job.id, "step_order": step.order}


def _option_values(job: Job) -> Row:
    return {column: getattr(job.options, name) for name, column in schema.OPTION_COLUMNS.items()}


def _insert(table: sa.Table, source: object, **given: object) -> tuple[Statement, Values]:
    """Each column that is not given comes from the source's field of the same name."""
    statement, read = _insertion(table, *given)
    return statement, [*read(source), *given.values()]


def _update(table: sa.Table, source: object, key: Row, **given: object) -> tuple[Statement, Values]:
    """Writes every stored field that can have changed."""
    kind: type = type(source)
    statement, read = _change(table, kind, tuple(given), tuple(key))
    return statement, [*read(source), *given.values(), *key.values()]


def _delete(table: sa.Table, **key: object) -> tuple[Statement, Values]:
    return bulk.deletion(table, tuple(key)), [*key.values()]


@cache
def _insertion(table: sa.Table, *given: str) -> tuple[Statement, Reader]:
    names = [column.name for column in table.c if column.name not in ("sequence", *given)]
    make = bulk.busy_insertion if table is schema.attempts else bulk.insertion
    return make(table, (*names, *given)), _reader(names)


@cache
def _change(
    table: sa.Table, kind: type, given: tuple[str, ...], key: tuple[str, ...]
) -> tuple[Statement, Reader]:
    """Leaves out the columns whose fields are `Final`, which spares their indexes."""
    changeable = (name for name, it in get_type_hints(kind).items() if get_origin(it) is not Final)
    names = [name for name in changeable if name in table.c and name not in given]
    return bulk.update(table, (*names, *given), key), _reader(names)


def _reader(names: list[str]) -> Reader:
    if len(names) > 1:  # only then does attrgetter give a tuple
        return attrgetter(*names)
    return lambda source: [getattr(source, name) for name in names]
