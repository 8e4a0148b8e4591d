"""The outputs that attempts have stored. One without a job waits to be collected."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sqi.errors import NotFoundError
from sqi.model.files.manifest import FileEntry
from sqi.model.files.paths import folded, key_of, parts_of, refusal
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import TaskKey
from sqi.store import bulk
from sqi.store.database import Database
from sqi.store.files.chunks import add_uses, changing, lacking
from sqi.store.schema import jobs, stored_outputs

_column = stored_outputs.c
_INSERTION = bulk.insertion(
    stored_outputs, tuple(it.name for it in _column if it.name != "sequence")
)


class StoredOutput(NamedTuple):
    sequence: int
    step_order: int
    task_index: int
    task_count: int
    entry: FileEntry


class OutputSource(NamedTuple):
    """Some of a job's outputs. None stands for all."""

    job_id: str
    step_order: int | None = None
    tasks: IndexSet | None = None


_OUTPUTS = sa.select(*(_column[name] for name in StoredOutput._fields)).order_by(_column.sequence)


def save_outputs(
    database: Database, sender: str, task: TaskKey, task_count: int, files: Sequence[FileEntry]
) -> list[str]:
    """All, or none and the hashes that are missing. Each replaces its step's earlier one.

    Another step's stays, since this step may read it again.
    """
    by_key = {_path_key(it.path): it for it in files}
    with changing(database) as connection:
        if not connection.scalar(sa.select(jobs.c.id).filter_by(id=task.job_id)):
            raise NotFoundError(f"there is no job {task.job_id!r}")
        if missing := lacking(connection, sender, {chunk for it in files for chunk in it.chunks}):
            return missing
        for keys in bulk.in_parts(list(by_key)):
            same = (_column.job_id == task.job_id) & _column.path_key.in_(keys)
            for key, old in connection.execute(
                sa.select(_column.path_key, _column.entry).where(same)
            ):
                if key_of(parts_of(old.path)) != key_of(parts_of(by_key[key].path)):
                    cause = f"and the earlier output {old.path} differ only in case; rename either"
                    raise refusal(by_key[key].path, cause)
            replaced = same & (_column.step_order == task.step_order)
            connection.execute(sa.update(stored_outputs).where(replaced).values(job_id=None))
        rows: list[dict[str, Any]] = [
            task._asdict()
            | {"task_count": task_count, "id": uuid.uuid4().hex, "path_key": key, "entry": entry}
            | {"size_bytes": entry.size_bytes}
            for key, entry in by_key.items()
        ]
        bulk.execute_many(connection, _INSERTION, rows)
        uses = {(chunk.hash, row["id"]) for row in rows for chunk in row["entry"].chunks}
        add_uses(connection, task.job_id, uses)
    return []


def list_outputs(
    database: Database, job_id: str, after: int, limit: int, task: TaskKey | None = None
) -> list[StoredOutput]:
    """The latest of each path, in the order in which they were stored."""
    query = _OUTPUTS.where(_is_current(job_id), _column.sequence > after)
    if task:
        query = query.where(_of_tasks(task.step_order, task.task_index, task.task_index + 1))
    with database.reading() as connection:
        return [StoredOutput(*row) for row in connection.execute(query.limit(limit))]


def find_output(database: Database, job_id: str, sequence: int) -> StoredOutput | None:
    with database.reading() as connection:
        row = connection.execute(_OUTPUTS.filter_by(job_id=job_id, sequence=sequence)).first()
    return StoredOutput(*row) if row else None


def sum_outputs(database: Database, job_id: str) -> tuple[int, int]:
    """Their count and their bytes."""
    query = sa.select(sa.func.count(), sa.func.sum(_column.size_bytes)).where(_is_current(job_id))
    with database.reading() as connection:
        count, size_bytes = connection.execute(query).one()
    return count, int(size_bytes or 0)


def outputs_of(database: Database, sources: Iterable[OutputSource]) -> list[FileEntry]:
    """The oldest first."""
    found: dict[int, FileEntry] = {}
    with database.reading() as connection:
        for job_id, step_order, tasks in sources:
            query = _OUTPUTS.filter_by(job_id=job_id)
            if step_order is not None and tasks is None:
                query = query.filter_by(step_order=step_order)
            elif step_order is not None and tasks is not None:
                if not (runs := list(tasks.runs())):
                    continue
                query = query.where(_of_tasks(step_order, runs[0].start, runs[-1].stop))
            for sequence, _, first, count, entry in connection.execute(query):
                if tasks is None or any(tasks.runs_in(range(first, first + count))):
                    found[sequence] = entry
    return [found[sequence] for sequence in sorted(found)]


def _of_tasks(step_order: int, start: int, stop: int) -> sa.ColumnElement[bool]:
    overlaps = (_column.task_index < stop) & (_column.task_index + _column.task_count > start)
    return (_column.step_order == step_order) & overlaps


def _is_current(job_id: str) -> sa.ColumnElement[bool]:
    other = stored_outputs.alias().c
    # The sum keeps SQLite on the index of paths.
    is_newer = (other.path_key == _column.path_key) & (other.sequence + 0 > _column.sequence)
    return (_column.job_id == job_id) & ~sa.exists().where(other.job_id == job_id, is_newer)


def _path_key(path: str) -> str:
    """A path may be too long for an index."""
    return hashlib.sha256(folded(parts_of(path)).encode()).hexdigest()[:32]
