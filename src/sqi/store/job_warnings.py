"""A job's warnings, grouped by kind and text.

Each frame that has a warning is a row of `warning_marks`, so that rendering it again clears just
that. The groups in `job_warnings` follow each change, so that no reader has to count the marks.
"""

import sys
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from sqi.model.frames.frame_sets import read_frames, spell_frames
from sqi.model.job_warnings import JobWarning, tidy, worth_showing
from sqi.model.ranges import IndexSet
from sqi.store import bulk
from sqi.store.schema import job_warnings, warning_marks

MAX_GROUPS = 30
MAX_GROUPS_OF_A_KIND = 10
MAX_LISTED_RUNS = 50

_MOST_FRAMES_READ = 100_000  # at a step's end, while the farm waits for the commit
_OWN_NUMBER = 0  # of the group that has no marks; the others count from 1
_MORE_OF_A_KIND = "there are more warnings of this kind; the tasks' logs have them all"
_MORE = "limit", "there are more warnings; the tasks' logs have them all"


class Mark(NamedTuple):
    step_order: int
    task_index: int
    frame: int | None
    number: int  # its group's


@dataclass(slots=True)
class _Group:
    number: int
    kind: str
    message: str
    frames: IndexSet = field(default_factory=IndexSet)
    mark_count: int = 0
    is_from_submission: bool = False


class WarningBook:
    """One job's warnings, within one transaction."""

    def __init__(self, connection: sa.Connection, job_id: str) -> None:
        self._connection = connection
        self._job_id = job_id
        self._of_job = warning_marks.c.job_id == job_id
        self._groups: dict[int, _Group] = {}
        query = sa.select(job_warnings).filter_by(job_id=job_id).order_by(job_warnings.c.number)
        for it in connection.execute(query):
            frames = read_frames(it.frames)
            self._groups[it.number] = _Group(
                it.number, it.kind, it.message, frames, it.mark_count, it.is_from_submission
            )

    def number_for(self, kind: str, message: str, *, is_unlimited: bool = False) -> int:
        """The warning's group. Past a limit, that is one which says that there are more."""
        kind, message = key = tidy(kind, message)
        numbers = {(it.kind, it.message): it.number for it in self._groups.values() if it.number}
        if key not in numbers and not is_unlimited:
            if sum(other == kind for other, _ in numbers) >= MAX_GROUPS_OF_A_KIND:
                key = kind, _MORE_OF_A_KIND
            if key not in numbers and len(numbers) >= MAX_GROUPS:
                key = _MORE
        if key not in numbers:
            numbers[key] = number = max(self._groups, default=0) + 1
            self._groups[number] = _Group(number, *key)
        return numbers[key]

    def add_submitted(self, warnings: Iterable[JobWarning]) -> None:
        for warning in warnings:
            self._groups[self.number_for(warning.kind, warning.message)].is_from_submission = True

    def set_own(self, kind: str, message: str, frames: IndexSet) -> None:
        """Replace the one warning that follows from the job itself. Without frames, it goes."""
        own = _Group(_OWN_NUMBER, *tidy(kind, message), frames, len(frames))
        self._groups.pop(_OWN_NUMBER, None)
        self._groups = {_OWN_NUMBER: own} | self._groups

    def find_marks(self, step_order: int, **wanted: Collection[int]) -> dict[Mark, int]:
        """The step's marks whose columns have one of the wanted values, with their row numbers."""
        if not any(group.mark_count for group in self._groups.values()):
            return {}
        query = sa.select(*(warning_marks.c[name] for name in (*Mark._fields, "sequence"))).where(
            self._of_job,
            warning_marks.c.step_order == step_order,
            *(warning_marks.c[name].in_(values) for name, values in wanted.items()),
        )
        return {Mark(*row[:-1]): row[-1] for row in self._connection.execute(query)}

    def remove(self, marks: dict[Mark, int]) -> None:
        if not marks:
            return
        rows = [{"sequence": sequence} for sequence in marks.values()]
        bulk.execute_many(self._connection, bulk.deletion(warning_marks, ("sequence",)), rows)
        listed: dict[int, set[int]] = {}
        for mark in marks:
            group = self._groups[mark.number]
            group.mark_count -= 1
            if mark.frame is not None and mark.frame in group.frames:
                listed.setdefault(mark.number, set()).add(mark.frame)
        for number, frames in listed.items():
            for some in bulk.in_parts(list(frames)):
                # Another task of the frame, in this step or another, may have the warning too.
                still = self._frames_of(number, warning_marks.c.frame.in_(some), len(some))
                self._groups[number].frames.subtract(IndexSet.of(*some) - still)
        for number in {mark.number for mark in marks}:
            group = self._groups[number]
            if not (group.mark_count or group.is_from_submission):
                del self._groups[number]

    def add(self, marks: Collection[Mark]) -> None:
        for mark in marks:
            group = self._groups[mark.number]
            group.mark_count += 1
            if mark.frame is not None:
                group.frames.add(mark.frame)
        self._insert(warning_marks, [mark._asdict() for mark in marks])

    def relist_frames(self) -> None:
        """Bring back frames that were cut off while tasks ended out of order."""
        groups = [it for it in self._groups.values() if it.mark_count > len(it.frames)]
        is_frame = warning_marks.c.frame.is_not(None)
        for group in groups:
            limit = _MOST_FRAMES_READ // len(groups)
            group.frames.update(self._frames_of(group.number, is_frame, limit))

    def save(self) -> tuple[JobWarning, ...]:
        rows = [
            asdict(group) | {"frames": spell_frames(group.frames, MAX_LISTED_RUNS)}
            for group in self._groups.values()
            if group.mark_count or group.is_from_submission
        ]
        deletion = bulk.deletion(job_warnings, ("job_id",))
        bulk.execute_many(self._connection, deletion, [{"job_id": self._job_id}])
        self._insert(job_warnings, rows)
        return worth_showing(map(warning_of, rows))

    def _frames_of(self, number: int, condition: sa.ColumnElement[bool], limit: int) -> IndexSet:
        frame = warning_marks.c.frame
        query = sa.select(frame).where(self._of_job, warning_marks.c.number == number, condition)
        frames = IndexSet()
        for found in self._connection.scalars(query.distinct().order_by(frame).limit(limit)):
            frames.add(found)
        return frames

    def _insert(self, table: sa.Table, rows: list[bulk.Row]) -> None:
        if rows := [row | {"job_id": self._job_id} for row in rows]:
            bulk.execute_many(self._connection, bulk.insertion(table, tuple(rows[0])), rows)


def warning_of(row: dict[str, Any]) -> JobWarning:
    message = sys.intern(row["message"])  # the history of events holds many versions of a group
    return JobWarning(row["kind"], message, row["frames"], max(1, row["mark_count"]))
