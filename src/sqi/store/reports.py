"""Writing what attempts have announced, in the transaction that holds their results.

An earlier output of a task stays until its frame is announced again, or until the task succeeds
without having been told that the frame is written. A warning stays as long as the outputs that
it is about.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial

import sqlalchemy as sa

from sqi.model.frames.frame_sets import read_frames
from sqi.model.frames.odd_frames import odd_frames
from sqi.model.job_warnings import JobWarning
from sqi.model.task_report import only_frame
from sqi.scheduler.effects import CheckOutputs, SaveReport, SaveSkips, SaveSpace
from sqi.scheduler.entities import Attempt, Job, Step
from sqi.store import bulk
from sqi.store.job_warnings import Mark, WarningBook
from sqi.store.outputs import OUTPUT_RECORDS, OutputRecord
from sqi.store.reshaping import write_skips, write_space
from sqi.store.schema import outputs

# Comparing is part of the commit that ends the step, so the whole farm waits for it.
MAX_COMPARED_OUTPUTS = 50_000

_ODD_FRAME = "odd-frame", "a frame's files are far smaller or larger than those of its neighbours"
_OUTPUT_DELETION = bulk.deletion(outputs, ("job_id", "step_order", "task_index"))
_OUTPUT_INSERTION = bulk.insertion(outputs, ("job_id", "position", *OutputRecord._fields))


def write_reports(
    connection: sa.Connection,
    new_jobs: Iterable[Job],
    reports: Iterable[SaveReport],
    checks: list[CheckOutputs],
    spaces: Iterable[SaveSpace],
    skips: Iterable[SaveSkips],
) -> dict[Job, tuple[JobWarning, ...]]:
    """Returns the warnings of each job for which they may have changed."""
    books: dict[Job, WarningBook] = {}

    def book_of(job: Job) -> WarningBook:
        if job not in books:
            books[job] = WarningBook(connection, job.id)
        return books[job]

    for job in new_jobs:
        if job.warnings:
            book_of(job).add_submitted(job.warnings)
    for space in spaces:
        write_space(connection, book_of(space.step.job), space)
    for skip in skips:
        write_skips(book_of(skip.job), skip.job)
    by_step: dict[Step, list[SaveReport]] = defaultdict(list)
    for change in reports:
        by_step[change.attempt.step].append(change)
    for step, changes in by_step.items():
        _write_step(connection, book_of(step.job), step, changes)
    for check in checks:
        _mark_odd_frames(connection, book_of(check.step.job), check.step)
    for job in {check.step.job for check in checks}:
        books[job].relist_frames()
    return {job: book.save() for job, book in books.items()}


def _write_step(
    connection: sa.Connection, book: WarningBook, step: Step, changes: list[SaveReport]
) -> None:
    old_outputs: dict[int, list[OutputRecord]] = defaultdict(list)
    old_marks: dict[Mark, int] = {}
    for some in bulk.in_parts([index for it in changes for index in it.attempt.task_indices]):
        query = OUTPUT_RECORDS.where(_of_step(step), outputs.c.task_index.in_(some))
        for row in connection.execute(query):
            old_outputs[row.task_index].append(OutputRecord(*row))
        old_marks |= book.find_marks(step.order, task_index=some)

    kept: list[OutputRecord] = []
    new: list[OutputRecord] = []
    task_finders = [_task_finder(change.attempt) for change in changes]
    for change, task_of in zip(changes, task_finders, strict=True):
        earlier = (it for index in change.attempt.task_indices for it in old_outputs.get(index, ()))
        kept += _kept(earlier, change)
        new += [
            OutputRecord(step.order, task_of(it.frame), it.frame, it.path, it.size_bytes)
            for it in change.report.outputs
        ]
    # A retired task reports once it has stopped, but its frames belong to other tasks by then.
    new = [it for it in new if it.task_index not in step.retired]
    _replace_outputs(connection, step, old_outputs, kept + new)

    # A warning without a frame is about all that its attempt wrote.
    still_true = {(it.task_index, frame) for it in kept for frame in (it.frame, None)}
    stale = {
        mark: row
        for mark, row in old_marks.items()
        if (mark.task_index, mark.frame) not in still_true
    }
    book.remove(stale)  # first, to make room for new groups
    number_for = cache(book.number_for)
    marks = dict.fromkeys(
        Mark(step.order, task_of(frame), frame, number_for(warning.kind, warning.message))
        for change, task_of in zip(changes, task_finders, strict=True)
        for warning in change.report.warnings
        for frame in warning.frames
        if task_of(frame) not in step.retired
    )
    book.add([mark for mark in marks if mark in stale or mark not in old_marks])


def _kept(earlier: Iterable[OutputRecord], change: SaveReport) -> list[OutputRecord]:
    announced = change.report.announced_frames()
    kept = [it for it in earlier if it.frame not in announced]
    if kept and change.skippable_frames is not None:
        skippable = read_frames(change.skippable_frames)
        return [it for it in kept if it.frame is not None and it.frame in skippable]
    return kept


def _replace_outputs(
    connection: sa.Connection, step: Step, old_tasks: Iterable[int], records: list[OutputRecord]
) -> None:
    key = {"job_id": step.job.id, "step_order": step.order}
    if rows := [key | {"task_index": index} for index in old_tasks]:
        bulk.execute_many(connection, _OUTPUT_DELETION, rows)
    in_order = sorted(records, key=lambda it: (it.frame is None, it.frame or 0))
    if rows := [key | it._asdict() | {"position": at} for at, it in enumerate(in_order)]:
        bulk.execute_many(connection, _OUTPUT_INSERTION, rows)


def _task_finder(attempt: Attempt) -> Callable[[int | None], int]:
    """From a frame to its task. In an adaptive chunk, what fits no task goes to the first."""
    tasks: dict[int | None, int] = {}
    if attempt.task_count > 1 and (space := attempt.step.space):
        frames = map(partial(only_frame, space), attempt.task_indices)
        tasks = dict(zip(frames, attempt.task_indices, strict=True))
        tasks.pop(None, None)
    return lambda frame: tasks.get(frame, attempt.task_index)


def _mark_odd_frames(connection: sa.Connection, book: WarningBook, step: Step) -> None:
    book.remove(
        book.find_marks(step.order, number=[book.number_for(*_ODD_FRAME, is_unlimited=True)])
    )
    query = sa.select(outputs.c.frame, outputs.c.task_index, outputs.c.size_bytes).where(
        _of_step(step), outputs.c.frame.is_not(None)
    )
    rows = connection.execute(query.limit(MAX_COMPARED_OUTPUTS + 1)).all()
    if len(rows) > MAX_COMPARED_OUTPUTS:
        return
    sizes: Counter[int] = Counter()
    tasks: dict[int, int] = {}
    for frame, task_index, size_bytes in rows:
        sizes[frame] += size_bytes
        tasks[frame] = task_index
    if odd := odd_frames(sizes):
        number = book.number_for(*_ODD_FRAME, is_unlimited=True)
        book.add([Mark(step.order, tasks[frame], frame, number) for frame in odd])


def _of_step(step: Step) -> sa.ColumnElement[bool]:
    return sa.and_(outputs.c.job_id == step.job.id, outputs.c.step_order == step.order)
