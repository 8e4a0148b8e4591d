"""Which workers probably have a job's files: those that have lately run a job with some of them.

It is only a preference, so it is not stored, and what a worker has dropped is not noticed.
"""

from collections import Counter
from collections.abc import Iterable

from sqi.scheduler.entities import Step, Worker
from sqi.scheduler.placement.queues import groups_of
from sqi.scheduler.state import SchedulerState

_MARKS_PER_WORKER = 64


def note_files(state: SchedulerState, worker: Worker, marks: Iterable[str]) -> None:
    for mark in marks:
        worker.file_marks.pop(mark, None)
        worker.file_marks[mark] = None
        state.file_holders.setdefault(mark, {})[worker] = None
    forget_files(state, worker, kept_count=_MARKS_PER_WORKER)


def forget_files(state: SchedulerState, worker: Worker, kept_count: int = 0) -> None:
    while len(worker.file_marks) > kept_count:
        mark = next(iter(worker.file_marks))
        del worker.file_marks[mark], state.file_holders[mark][worker]
        if not state.file_holders[mark]:
            del state.file_holders[mark]


def holders_for(state: SchedulerState, step: Step) -> list[Worker]:
    """Those with room, the one with most of the largest files first."""
    if step.queued_rank is None or step.job.snapshot is None:
        return []
    # Out of turn, it could take a seat or a place that is owed to a step of other workers.
    has_cap = any(group.max_concurrent_tasks for group in groups_of(state, step.job))
    if has_cap or state.step_classes[step.requirements].pool_seats:
        return []
    scores: Counter[Worker] = Counter()
    for rank, mark in enumerate(step.job.snapshot.marks):
        for worker in state.file_holders.get(mark, ()):
            if worker in worker.worker_class.candidates:
                scores[worker] += 256 >> rank
    return [worker for worker, _ in scores.most_common()]
