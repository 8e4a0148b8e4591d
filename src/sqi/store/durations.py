"""Ordering a job's tasks by how long their latest attempts took.

The database sorts, since a sort in Python would hold every other thread up for as long as it took.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sqi.model.ranges import IndexSet
from sqi.store.database import Database
from sqi.store.queries import HAS_STARTED
from sqi.store.schema import attempts

_INDEX_BITS = 32  # of a task's number in a ranking; its step's order comes above them
_ROWS_AT_A_TIME = 2000


@dataclass(frozen=True, slots=True)
class Ranking:
    """Tasks by duration, and after them those that have never run, in their own order."""

    timed: "array[int]"
    untimed: dict[int, IndexSet]  # by step order

    @property
    def total(self) -> int:
        return len(self.timed) + sum(map(len, self.untimed.values()))

    def window(self, offset: int, limit: int) -> list[tuple[int, int]]:
        """Step orders and task indices."""
        found = [divmod(it, 1 << _INDEX_BITS) for it in self.timed[offset : offset + limit]]
        offset -= len(self.timed)
        for order, tasks in self.untimed.items():
            found += [(order, index) for index in tasks.window(max(0, offset), limit - len(found))]
            offset -= len(tasks)
        return found


def rank_by_duration(
    database: Database, job_id: str, wanted: Mapping[int, IndexSet], now: float, descending: bool
) -> Ranking:
    """`wanted` has the tasks to rank, by step order. An adaptive chunk's tasks share its time."""
    place = attempts.c.step_order, attempts.c.task_index
    of_job = sa.select(*place, attempts.c.task_count).where(
        attempts.c.job_id == job_id, HAS_STARTED
    )
    of_job = of_job.execution_options(yield_per=_ROWS_AT_A_TIME)
    ended_at = sa.func.coalesce(attempts.c.ended_at, now)
    seconds = sa.func.coalesce(attempts.c.run_seconds, ended_at - attempts.c.started_at)
    duration = seconds / attempts.c.task_count
    by_duration = of_job.add_columns(attempts.c.sequence).order_by(
        duration.desc() if descending else duration, *place
    )
    latest: dict[int, int] = {}  # each task's last attempt, in the order of those
    with database.reading() as connection:
        for order, first, count, sequence in connection.execute(by_duration):
            tasks = wanted.get(order, ())
            for index in range(first, first + count):
                number = order << _INDEX_BITS | index
                if index in tasks and latest.get(number, -1) < sequence:
                    latest.pop(number, None)
                    latest[number] = sequence
        untimed = {}
        if len(latest) < sum(map(len, wanted.values())):
            begun = _begun_tasks(connection.execute(of_job.order_by(*place)))
            untimed = {order: it - begun.get(order, IndexSet()) for order, it in wanted.items()}
    return Ranking(array("q", latest), untimed)


def _begun_tasks(rising: Iterable[Sequence[int]]) -> dict[int, IndexSet]:
    begun: dict[int, IndexSet] = {}
    for order, first, count in rising:
        if order not in begun:
            begun[order] = IndexSet()
        for index in range(first, first + count):
            begun[order].add(index)
    return begun
