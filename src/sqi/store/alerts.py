"""Putting a batch's alerts into the outbox: a row for each address that wants one."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
from msgspec.structs import replace

from sqi.model.history import shortened
from sqi.model.job_warnings import JobWarning
from sqi.model.notifications import MAX_CAUSE_CHARS, Alert, Occasion
from sqi.model.states import Outcome
from sqi.scheduler.effects import QueueAlert
from sqi.scheduler.entities import Job
from sqi.store.addresses import read_addresses
from sqi.store.queries import latest_unsuccessful_of
from sqi.store.schema import webhook_outbox as outbox

_WARNINGS_KEPT = 3
_ATTEMPTS_READ = 20


def write_alerts(
    connection: sa.Connection,
    changes: Collection[QueueAlert],
    new_warnings: Mapping[Job, tuple[JobWarning, ...]],
) -> None:
    if not changes:
        return
    addresses = read_addresses(connection)
    rows: list[dict[str, object]] = []
    for change in changes:
        alert, job = change.alert, change.job
        if job and alert.occasion in (Occasion.COMPLETED, Occasion.FAILED):
            alert = _with_warnings(alert, new_warnings.get(job, job.warnings))
        address_ids: list[str | None] = [it.id for it in addresses if it.wants(alert)]
        if change.is_for_webhook:
            address_ids.append(None)
        cause = alert.cause
        if job and address_ids and alert.occasion in (Occasion.FAILED, Occasion.PAUSED):
            cause += _last_failure(connection, job)
        alert = replace(alert, cause=shortened(cause, MAX_CAUSE_CHARS))
        row = {"job_end": None, "alert": alert, "failure_count": 0, "due_at": 0.0}
        rows += (row | {"address_id": it} for it in address_ids)
    if rows:
        connection.execute(sa.insert(outbox), rows)


def _with_warnings(alert: Alert, warnings: tuple[JobWarning, ...]) -> Alert:
    return replace(alert, warnings=warnings[:_WARNINGS_KEPT], warning_count=len(warnings))


def _last_failure(connection: sa.Connection, job: Job) -> str:
    """Of a task that has failed for good, if there is one: another may have succeeded since."""
    outcomes = Outcome.FAILED, Outcome.LOST
    attempts = latest_unsuccessful_of(connection, job.id, outcomes, _ATTEMPTS_READ)
    failed = {step.order: step.failed for step in job.steps}
    final = (it for it in attempts if it.task.task_index in failed.get(it.task.step_order, ()))
    if last := next(final, attempts[0] if attempts else None):
        return f". The last failure, on {last.worker_name}: {last.message or last.outcome}"
    return ""
