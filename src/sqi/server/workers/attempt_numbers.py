"""Tells which attempt of its task a new one is, as the API will number it.

The stored attempts are the truth, but a task that is known to have none needs no query, and one
query serves the tasks that wait behind it too.
"""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from itertools import chain

from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import Attempt
from sqi.store.queries import AttemptRecord

ListAttempts = Callable[[str, int, Collection[int]], Awaitable[dict[int, list[AttemptRecord]]]]

_TASKS_PER_QUERY = 128


@dataclass(slots=True)
class _Step:
    assigned: IndexSet = field(default_factory=IndexSet)
    counts: dict[int, int] = field(default_factory=dict)  # of waiting tasks, from the last query


@dataclass(slots=True)
class _Job:
    is_known_from_start: bool = False  # so that a task which was never assigned has no attempt
    steps: dict[int, _Step] = field(default_factory=dict)


class AttemptNumbers:
    def __init__(self, list_attempts: ListAttempts) -> None:
        self._list_attempts = list_attempts
        self._jobs: dict[str, _Job] = {}

    def note_unstarted(self, job_id: str) -> None:
        self._jobs[job_id] = _Job(is_known_from_start=True)

    def forget(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    async def number_of(self, attempt: Attempt) -> int:
        """That among the attempts of its first task. Every new attempt must be asked about."""
        step, index = attempt.step, attempt.task_index
        job = self._jobs.get(step.job.id) or self._jobs.setdefault(step.job.id, _Job())
        known = job.steps.get(step.order) or job.steps.setdefault(step.order, _Step())
        is_first = job.is_known_from_start and index not in known.assigned
        count = 0 if is_first else known.counts.get(index)
        for taken in attempt.task_indices:
            known.assigned.add(taken)
            known.counts.pop(taken, None)
        if count is None:
            window = range(index + 1, index + _TASKS_PER_QUERY)
            waiting = list(chain.from_iterable(step.waiting.runs_in(window)))
            found = await self._list_attempts(step.job.id, step.order, [index, *waiting])
            count = sum(record.id != attempt.id for record in found[index])
            known.counts = {other: len(found[other]) for other in waiting}
        return count + 1
