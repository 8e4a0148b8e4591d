"""How long a step's tasks take, and so how many of them an adaptive chunk holds."""

from sqi.model.task_space import Chunking
from sqi.scheduler.entities import Attempt, Step

# One chunk of frames that were skipped as already rendered must not make the next one huge.
_MOST_GROWTH = 4
_WEIGHT = 0.2  # of the latest task in the average


def chunk_from(step: Step, task_index: int) -> range:
    """The tasks of the next attempt. One that has failed runs alone, so it fails no others."""

    def is_joinable(index: int) -> bool:
        retry = step.retry_states.get(index)
        return index in step.waiting and not (
            retry and (retry.failures or retry.exhausted_memory_mb)
        )

    stop = task_index + 1
    chunking, own_index = _chunking_at(step, task_index)
    if chunking and is_joinable(task_index):
        size = min(step.chunk_size or chunking.first_count, chunking.room_from(own_index))
        while stop < task_index + size and is_joinable(stop):
            stop += 1
    return range(task_index, stop)


def learn_from_success(attempt: Attempt, now: float) -> None:
    step = attempt.step
    # The worker's own figure where there is one, since the reports of short tasks come together.
    seconds = now - attempt.started_at if attempt.run_seconds is None else attempt.run_seconds
    latest_s = max(seconds, 1e-3) / attempt.task_count
    step.seconds_per_task += (latest_s - step.seconds_per_task) * (
        _WEIGHT if step.seconds_per_task else 1
    )
    if chunking := _chunking_at(step, attempt.task_index)[0]:
        size = step.chunk_size or chunking.first_count
        ideal = chunking.target_s / latest_s
        step.chunk_size = max(1, round(min(ideal, max(size, _MOST_GROWTH * attempt.task_count))))


def _chunking_at(step: Step, task_index: int) -> tuple[Chunking | None, int]:
    """That of the task's piece, and its index there. After an edit, pieces may differ."""
    if step.chunking and step.space and step.space.parts:
        piece, own_index = step.space.locate(task_index)
        return piece.chunking, own_index
    return step.chunking, task_index
