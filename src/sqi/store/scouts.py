"""What a job's scout tasks took and made."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from sqi.model.matching.requirements import VCPU
from sqi.model.states import Outcome
from sqi.store.database import Database
from sqi.store.schema import attempts, outputs, previews

_FILES_SHOWN = 10  # pictures, and outputs, of one task


@dataclass(slots=True)
class ScoutRecord:
    seconds: float | None = None  # of its latest success
    vcpu: float = 0.0  # which that reserved
    preview_ids: list[str] = field(default_factory=list)
    output_paths: list[str] = field(default_factory=list)


def read_scouts(
    database: Database, job_id: str, tasks_by_step: Mapping[int, Collection[int]]
) -> dict[tuple[int, int], ScoutRecord]:
    """By step order and task index. A task that has left nothing has no record."""
    records: dict[tuple[int, int], ScoutRecord] = defaultdict(ScoutRecord)
    with database.reading() as connection:
        for order, tasks in tasks_by_step.items():
            successes = _rows_of(attempts, job_id, order, tasks).where(
                attempts.c.outcome == Outcome.SUCCEEDED
            )
            # The sum keeps SQLite from walking the whole job by its sequence index.
            for row in connection.execute(successes.order_by(attempts.c.sequence + 0)):
                record = records[order, row.task_index]
                seconds = row.run_seconds or max(0.0, row.ended_at - row.started_at)
                record.seconds = seconds / row.task_count
                record.vcpu = row.allotment.reserved[VCPU]
            pictures = _rows_of(previews, job_id, order, tasks)
            for row in connection.execute(_first_few(pictures, "name")):
                records[order, row.task_index].preview_ids.append(row.id)
            files = _rows_of(outputs, job_id, order, tasks)
            for row in connection.execute(_first_few(files, "position")):
                records[order, row.task_index].output_paths.append(row.path)
    return dict(records)


def _rows_of(table: sa.Table, job_id: str, order: int, tasks: Collection[int]) -> sa.Select[Any]:
    of_step = sa.select(table).filter_by(job_id=job_id, step_order=order)
    return of_step.where(table.c.task_index.in_(tasks))


def _first_few(query: sa.Select[Any], sorted_by: str) -> sa.Select[Any]:
    columns = query.selected_columns
    place = sa.func.row_number().over(partition_by=columns.task_index, order_by=columns[sorted_by])
    numbered = query.add_columns(place.label("place")).subquery()
    return sa.select(numbered).where(numbered.c.place <= _FILES_SHOWN).order_by(numbered.c.place)
