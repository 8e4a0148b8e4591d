"""Which work on the scheduler's state is too long for the event loop, and where it runs instead.

The state changes only while the loop's lock is held, so a thread may work on it for the lock's
holder. Scheduling waits meanwhile, but heartbeats and requests that need no state do not.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from sqi.scheduler import events
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState

Result = TypeVar("Result")

# Either takes a few milliseconds, beside which the change of threads costs nothing.
_MANY_STEPS = 50
_MANY_RUNS = 2000
_RUNS_PER_TIE = 20

# These may reach far beyond one job, or take apart a step of any size.
_LARGE_EVENTS = (
    events.TasksRequeued,
    events.RequeuePreviewed,
    events.FramesSkipped,
    events.RecordSaved,
    events.RecordDeleted,
)


def is_large(job: Job) -> bool:
    if len(job.steps) > _MANY_STEPS:
        return True
    run_count = 0
    for step in job.steps:
        run_count += step.succeeded.run_count + step.failed.run_count + step.canceled.run_count
        run_count += step.blocked.run_count
        for source in (tie.source for tie in step.frame_sources):
            run_count += _RUNS_PER_TIE + source.succeeded.run_count + source.failed.run_count
        run_count += len(step.running) + len(step.retry_states)  # which are held one by one
    return run_count > _MANY_RUNS


def has_large_event(state: SchedulerState, batch: Iterable[events.Event[object]]) -> bool:
    for event in batch:
        if isinstance(event, _LARGE_EVENTS):
            return True
        if isinstance(event, events.JobChanged) and (event.replan or _names_frames(event)):
            return True
        job = event.job if isinstance(event, events.JobSubmitted) else None
        if isinstance(event, events.JobEvent):
            job = state.jobs.get(event.job_id)
        if job and (
            is_large(job) or job.options.depends_on_frames or job.id in state.dependent_jobs
        ):
            return True
    return False


def _names_frames(event: events.JobChanged) -> bool:
    return "depends_on_frames" in event.patch.options


async def in_thread(work: Callable[[], Result]) -> Result:
    """Even if it is canceled, it waits for the thread, so that the lock is held until then."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    finally:
        with suppress(Exception):
            await running
