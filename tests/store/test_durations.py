import pytest

from sqi.model.matching.capacity import Allotment
from sqi.model.ranges import IndexSet
from sqi.scheduler.effects import InsertAttempt, InsertJob
from sqi.scheduler.entities import Attempt
from sqi.store.commit import commit
from sqi.store.durations import rank_by_duration
from tests.support.builders import needs, submission

TASK_COUNT = 10**7
NOW = 1050.0
# Step, first task, tasks, seconds; the oldest first.
ATTEMPTS = [
    (0, 0, 1, 900),
    (0, 2, 3, 60),
    (0, 0, 1, 1),
    (0, 3, 1, 70),
    (1, 1, 1, 30),
    (0, 9_000_000, 1, None),
]
SLOWEST_FIRST = [(0, 3), (0, 9_000_000), (1, 1), (0, 2), (0, 4), (0, 0)]


@pytest.fixture
def rank(database):
    event = submission("job", (TASK_COUNT, needs()), (2, needs()))
    attempts = [
        Attempt(
            id=f"attempt-{number}",
            step=event.job.steps[order],
            task_index=first,
            task_count=count,
            worker_id="worker",
            worker_name="worker",
            allotment=Allotment(reserved={}, cpu_count=1, ram_mb=1),
            started_at=1000.0,
            ended_at=seconds and 1000.0 + seconds,
        )
        for number, (order, first, count, seconds) in enumerate(ATTEMPTS)
    ]
    commit(database, [InsertJob(event.job, event.content), *map(InsertAttempt, attempts)])
    every = {step.order: step.all_tasks() for step in event.job.steps}
    return lambda descending, wanted=every: rank_by_duration(
        database, "job", wanted, NOW, descending
    )


def test_the_latest_attempt_counts_and_tasks_that_never_ran_come_last(rank):
    slowest = rank(True)
    assert slowest.total == TASK_COUNT + 2
    assert slowest.window(0, 8) == [*SLOWEST_FIRST, (0, 1), (0, 5)]
    assert slowest.window(2, 2) == SLOWEST_FIRST[2:4]
    assert slowest.window(TASK_COUNT, 5) == [(0, TASK_COUNT - 1), (1, 0)]
    assert slowest.window(TASK_COUNT + 2, 5) == []
    assert rank(False).window(0, 3) == [(0, 0), (0, 2), (0, 4)]
    assert rank(True, {0: IndexSet.of(0, 1, 4)}).window(0, 9) == [(0, 4), (0, 0), (0, 1)]
