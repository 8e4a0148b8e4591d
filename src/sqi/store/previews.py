"""Which previews each task has."""

from collections.abc import Sequence

import sqlalchemy as sa

from sqi.model.task_ids import TaskKey
from sqi.store.database import Database
from sqi.store.queries import HAS_STARTED
from sqi.store.schema import attempts, previews, steps


def save_preview(
    database: Database, task: TaskKey, task_count: int, name: str, preview_id: str
) -> set[str] | None:
    """Store a preview of a range of tasks. Returns the ids to delete, or None without the job."""
    replaced = sa.and_(
        previews.c.job_id == task.job_id,
        previews.c.step_order == task.step_order,
        previews.c.task_index.between(task.task_index, task.task_index + task_count - 1),
        sa.or_(previews.c.name == name, previews.c.id == preview_id),
    )
    with database.writing() as connection:
        key = {"job_id": task.job_id, "step_order": task.step_order}
        if (retired := connection.scalar(sa.select(steps.c.retired).filter_by(**key))) is None:
            return None
        if task.task_index in retired:
            return {preview_id}
        old_ids = set(connection.scalars(sa.select(previews.c.id).where(replaced)))
        connection.execute(sa.delete(previews).where(replaced))
        connection.execute(sa.insert(previews), {**task._asdict(), "name": name, "id": preview_id})
    return old_ids - {preview_id}


def list_job_previews(
    database: Database, job_id: str, limit: int, offset: int
) -> tuple[list[tuple[TaskKey, str, str]], int]:
    """One page, with the task, the name and the id of each, and how many the job has."""
    order = (previews.c.step_order, previews.c.task_index, previews.c.name)
    query = sa.select(previews).filter_by(job_id=job_id).order_by(*order)
    count = sa.select(sa.func.count()).where(previews.c.job_id == job_id)
    with database.reading() as connection:
        rows = connection.execute(query.limit(limit).offset(offset))
        page = [(TaskKey(job_id, it.step_order, it.task_index), it.name, it.id) for it in rows]
        return page, connection.scalar(count) or 0


def list_previews(
    database: Database, job_id: str, step_order: int, tasks: Sequence[int], limit: int
) -> list[tuple[int, str, str, str]]:
    """The task's index, the name and the id of each, and the id of its task's last attempt.

    They come in the order of `tasks`.
    """
    last_attempt = (
        sa.select(attempts.c.id)
        .where(*(attempts.c[name] == previews.c[name] for name in TaskKey._fields))
        .where(HAS_STARTED)
        # The sum keeps SQLite from walking the whole job by its sequence index.
        .order_by((attempts.c.sequence + 0).desc())
        .limit(1)
        .scalar_subquery()
    )
    query = sa.select(previews.c.task_index, previews.c.name, previews.c.id, last_attempt).where(
        previews.c.job_id == job_id, previews.c.step_order == step_order
    )
    index = previews.c.task_index
    if isinstance(tasks, range):
        query = query.where(index >= tasks.start, index < tasks.stop).order_by(index)
    elif tasks:
        places = {it: place for place, it in enumerate(tasks)}
        query = query.where(index.in_(tasks)).order_by(sa.case(places, value=index))
    else:
        return []
    with database.reading() as connection:
        return list(connection.execute(query.order_by(previews.c.name).limit(limit)).tuples())
