"""Finding the jobs that have waited long with no worker that fits.

It looks now and then, beside the scheduler, and asks once for each lane of the queue. Waits are
timed in memory, so after a restart the workers have the whole time to come back.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sqi.errors import UnavailableError
from sqi.formatting import duration
from sqi.model.lending.availability import Unavailable
from sqi.model.notifications import WEBHOOK_TYPES, Occasion
from sqi.model.states import Verdict, WorkerStatus
from sqi.scheduler.entities import Lane, Step, Worker
from sqi.scheduler.events import StepsFoundUnmatched
from sqi.scheduler.explain.choice import has_allowed_worker
from sqi.scheduler.explain.delays import unusable_pools
from sqi.scheduler.explain.fleets import has_no_fleet
from sqi.scheduler.explain.steps import Fit, explain_step, fit_of_waiting, verdict_of
from sqi.scheduler.placement.classes import fitting_workers
from sqi.scheduler.placement.fleets import fitting_fleets
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.reason_text import describe_reason
from sqi.store.addresses import list_addresses

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 60.0
_JOBS_PER_COMMIT = 200

Finding = tuple[str, int, str]  # the job's id, the step's order, and the cause


async def watch_unmatched(backend: Backend) -> None:
    """Runs until cancelled, unless nobody is ever to be told."""
    since_s: dict[Step, float] = {}
    while limit_s := backend.config.notify_unmatched_after.total_seconds():
        await asyncio.sleep(min(_LONGEST_PAUSE_S, max(_SHORTEST_PAUSE_S, limit_s / 4)))
        with suppress(UnavailableError):
            steps = await _find_untold(backend) if await _has_listener(backend) else []
            now_s = time.monotonic()
            since_s = {step: since_s.get(step, now_s) for step in steps}
            if overdue := [step for step in steps if now_s - since_s[step] >= limit_s]:
                await _tell(backend, overdue, limit_s)


async def _has_listener(backend: Backend) -> bool:
    if WEBHOOK_TYPES[Occasion.UNMATCHED] in backend.config.policy.webhook_types:
        return True
    return any(Occasion.UNMATCHED in it.occasions for it in await backend.query(list_addresses))


async def _find_untold(backend: Backend) -> list[Step]:
    async with backend.loop.reading() as state:
        lanes = list(state.lane_index.lanes.values())
    return [step for steps in await backend.view_each(lanes, untold_steps) for step in steps]


def untold_steps(state: SchedulerState, lane: Lane) -> list[Step]:
    requirements, steps = lane.step_class.requirements, lane.steps
    workers = (it for it in fitting_workers(state, requirements) if _is_expected(it))
    fleets, now = fitting_fleets(state, requirements, lane.choice), time.time()
    is_served = any(lane.choice.allows(it.profile.name) for it in workers) or any(
        it.is_controlled(now) and it.max_workers and not (it.is_failing or it.hindrance)
        for it in fleets
    )
    if is_served and not any(unusable_pools(state, requirements)):
        # Only tasks that have run out of memory need more than their lane.
        retried = (it for it in steps if it.retry_states)
        steps = [it for it in retried if verdict_of(state, it) is Verdict.UNMATCHED]
        if state.fleets and not has_allowed_worker(state, requirements, lane.choice):
            steps += (it for it in lane.steps if it not in steps and has_no_fleet(state, it))
    return [it for it in steps if it.order not in it.job.told_unmatched and not it.job.is_errand]


def _is_expected(worker: Worker) -> bool:
    """A workstation that sleeps is no fault. One that can never tell that it is idle is."""
    told = worker.availability
    if told and told.cause is Unavailable.IDLENESS_UNKNOWN and not told.changes_at:
        return False
    may_sleep = worker.terms.is_workstation and not worker.disabled
    return worker.status is WorkerStatus.ONLINE or may_sleep


async def _tell(backend: Backend, steps: list[Step], limit_s: float) -> None:
    found: dict[str, tuple[tuple[int, ...], str]] = {}
    for finding in await backend.view_each(steps, partial(_explain, {}, duration(limit_s))):
        if finding:
            job_id, order, cause = finding
            orders, cause = found.get(job_id, ((), cause))
            found[job_id] = (*orders, order), cause
    jobs = list(found.items())
    for start in range(0, len(jobs), _JOBS_PER_COMMIT):
        await backend.loop.ask(StepsFoundUnmatched(dict(jobs[start : start + _JOBS_PER_COMMIT])))


def _explain(known: dict[Fit, str], wait: str, state: SchedulerState, step: Step) -> Finding | None:
    if state.jobs.get(step.job.id) is not step.job or step.queued_rank is None:
        return None
    if (fit := fit_of_waiting(state, step)) not in known:
        reason = next(explain_step(state, step, time.time()), None)
        known[fit] = describe_reason(reason) if reason else "no worker that fits is online"
    return step.job.id, step.order, f"step {step.name} has waited over {wait}: {known[fit]}"
