"""Which previews each task has."""

import sqlalchemy as sa

from sqi.model.task_ids import TaskKey
from sqi.store.database import Database
from sqi.store.schema import previews


def save_preview(database: Database, task: TaskKey, name: str, preview_id: str) -> None:
    key = {**task._asdict(), "name": name}
    with database.writing() as connection:
        connection.execute(sa.delete(previews).filter_by(**key))
        connection.execute(sa.insert(previews), key | {"id": preview_id})


def list_previews(
    database: Database, job_id: str, step_order: int, tasks: range, limit: int
) -> list[tuple[int, str, str]]:
    """The task's index, the name and the id of each."""
    query = (
        sa.select(previews.c.task_index, previews.c.name, previews.c.id)
        .filter_by(job_id=job_id, step_order=step_order)
        .where(previews.c.task_index >= tasks.start, previews.c.task_index < tasks.stop)
        .order_by(previews.c.task_index, previews.c.name)
    )
    with database.reading() as connection:
        return [
            (row.task_index, row.name, row.id) for row in connection.execute(query.limit(limit))
        ]
