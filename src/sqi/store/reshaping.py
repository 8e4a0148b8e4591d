"""Storing what an edit or a skip has done to a step's tasks."""

from itertools import chain, islice

import sqlalchemy as sa

from sqi.formatting import some_of
from sqi.model.frames.frame_runs import contiguous
from sqi.model.frames.frames import frames_of
from sqi.model.job_warnings import SKIPPED
from sqi.model.ranges import IndexSet
from sqi.scheduler.effects import SaveSpace
from sqi.scheduler.entities import Job
from sqi.store import bulk
from sqi.store.job_warnings import WarningBook
from sqi.store.schema import outputs, previews, step_contents, warning_marks

_MOST_RUNS_LISTED = 200_000  # to count each frame once, while the farm waits for the commit
_KEY = ("job_id", "step_order", "task_index")


def write_space(connection: sa.Connection, book: WarningBook, change: SaveSpace) -> None:
    """The frames of retired tasks are rendered anew or not at all, so nothing of them stays."""
    step, retired = change.step, change.retired
    key = {"job_id": step.job.id, "step_order": step.order}
    connection.execute(sa.update(step_contents).filter_by(**key).values(tasks=step.space))
    if not retired:
        return

    def retired_in(table: sa.Table) -> list[int]:
        runs, column = list(retired.runs()), table.c.task_index
        query = sa.select(column).filter_by(**key).where(column.between(runs[0][0], runs[-1][-1]))
        return [index for index in connection.scalars(query.distinct()) if index in retired]

    for table in (outputs, previews):
        if rows := [key | {"task_index": index} for index in retired_in(table)]:
            bulk.execute_many(connection, bulk.deletion(table, _KEY), rows)
    for some in bulk.in_parts(retired_in(warning_marks)):
        book.remove(book.find_marks(step.order, task_index=some))


def write_skips(book: WarningBook, job: Job) -> None:
    steps = [step for step in job.steps if step.skipped]
    runs = chain.from_iterable(frames_of(it.space, it.skipped) for it in steps if it.space)
    frames = IndexSet(sorted(islice(contiguous(runs), _MOST_RUNS_LISTED), key=lambda it: it.start))
    names = some_of([step.name for step in steps])
    book.set_own(SKIPPED, f"frames of {names} were skipped, and have not been rendered", frames)
