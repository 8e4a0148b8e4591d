"""Tasks that take too long: those that are slow, and those that are tried again after a timeout."""

from collections.abc import Iterator
from operator import attrgetter

from sqi.model.frames.frames import spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.model.time_limits import cause_of_timeout
from sqi.scheduler.entities import Step
from sqi.scheduler.explain import reasons
from sqi.scheduler.lifecycle.progress import slow_attempts
from sqi.scheduler.state import SchedulerState


def slow_tasks(state: SchedulerState, step: Step, now: float) -> Iterator[reasons.SlowTasks]:
    if slow := slow_attempts(state, step, now):
        oldest = slow[0]
        yield reasons.SlowTasks(
            task_count=sum(it.task_count for it in slow),
            task_id=str(oldest.task_key),
            frames=_frames(step, IndexSet([oldest.task_indices])),
            worker=oldest.worker_name,
            seconds=now - oldest.started_at,
            usual_seconds=step.seconds_per_task * oldest.task_count,
        )


def timed_out_tasks(step: Step) -> Iterator[reasons.TimedOut]:
    failures = {
        index: retry.failures[-1]
        for index, retry in step.retry_states.items()
        if retry.failures and retry.failures[-1].time_limits
    }
    if failures:
        latest = max(failures.values(), key=attrgetter("at"))
        frames = _frames(step, IndexSet.of(*sorted(failures)))
        yield reasons.TimedOut(len(failures), frames, cause_of_timeout(latest.message))


def _frames(step: Step, tasks: IndexSet) -> str:
    return spell_frames_of(step.space, tasks) if step.space else ""
