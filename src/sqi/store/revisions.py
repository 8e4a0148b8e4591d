"""A job's contents as edits change them, and the values that each revision had."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from sqi.model.job_inputs import JobInputs
from sqi.scheduler.effects import ReviseJob
from sqi.store.database import Database
from sqi.store.schema import job_contents, job_revisions, step_contents


def write_revisions(connection: sa.Connection, changes: Iterable[ReviseJob]) -> None:
    """A row of `job_revisions` also stands for the revisions before it that have none."""
    for change in changes:
        job_id = change.job.id
        earlier = connection.scalar(_present_parameters(job_id))
        values: dict[str, object] = {"template": change.template, "inputs": change.inputs}
        if change.parameters != earlier:
            row = {"job_id": job_id, "revision": change.revision - 1, "parameters": earlier}
            connection.execute(sa.insert(job_revisions).values(row))
            values["parameters"] = change.parameters
        if changed := {name: it for name, it in values.items() if it is not None}:
            connection.execute(sa.update(job_contents).filter_by(job_id=job_id).values(changed))
        for order, content in change.steps.items():
            step = sa.update(step_contents).filter_by(job_id=job_id, step_order=order)
            connection.execute(step.values(tasks=content.tasks, plan=content.plan))


def load_job_source(
    database: Database, job_id: str
) -> tuple[str, dict[str, str], JobInputs | None] | None:
    """The job's template, its present parameters and its other inputs."""
    query = sa.select(job_contents.c.template, job_contents.c.parameters, job_contents.c.inputs)
    with database.reading() as connection:
        row = connection.execute(query.filter_by(job_id=job_id)).first()
    return (row.template, row.parameters, row.inputs) if row else None


def load_parameters_at(
    database: Database, job_id: str, revisions: Collection[int]
) -> dict[int, dict[str, str]]:
    found = {}
    stored = sa.select(job_revisions.c.parameters).filter_by(job_id=job_id)
    with database.reading() as connection:
        # First, so that an edit between the two reads leaves its row to be found.
        present = connection.scalar(_present_parameters(job_id)) or {}
        for revision in revisions:
            later = stored.where(job_revisions.c.revision >= revision)
            values = connection.scalar(later.order_by(job_revisions.c.revision).limit(1))
            found[revision] = present if values is None else values
    return found


def _present_parameters(job_id: str) -> sa.Select[dict[str, str]]:
    return sa.select(job_contents.c.parameters).filter_by(job_id=job_id)
