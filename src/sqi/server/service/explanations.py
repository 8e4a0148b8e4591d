"""Why work waits, and what the farm lacks."""

import time
from collections.abc import Iterable

import msgspec

from sqi.model.job_options import JobOptions
from sqi.model.matching import requirements as names
from sqi.model.matching.origins import find_origins
from sqi.model.matching.requirements import Need, Requirements
from sqi.model.matching.wording import describe_need
from sqi.model.plan import StepPlan
from sqi.model.states import StepStatus, Verdict
from sqi.model.worker_patterns import ANY_WORKER, WorkerChoice, check_patterns, worker_choice
from sqi.protocol import api
from sqi.scheduler.entities import Step
from sqi.scheduler.explain.choice import allowed_workers, unknown_workers
from sqi.scheduler.explain.demand import queued_demand, unmet_demand
from sqi.scheduler.explain.names import queue_name
from sqi.scheduler.explain.reasons import Origin, Reason
from sqi.scheduler.explain.steps import explain_step, fit_of_waiting, verdict_of
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.classes import available_workers
from sqi.scheduler.placement.queues import serves
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.reason_text import (
    describe_choice,
    describe_queue,
    describe_shortage,
    view_reason,
)
from sqi.server.service.unmapped_paths import PathCheck

_JOB_IDS_SHOWN = 10


async def explain_job(backend: Backend, job_id: str) -> api.Explanation:
    steps = await backend.view_job(job_id, lambda _, job: job.steps)
    unfinished = [step.order for step in steps if step.status is not StepStatus.COMPLETED]
    contents = {order: await backend.contents.get(job_id, order) for order in unfinished}
    paths = PathCheck()

    def explain(state: SchedulerState, order: int) -> api.StepExplanation:
        step = (state.jobs[job_id].steps if job_id in state.jobs else steps)[order]
        view = _view_step(state, step)
        if content := contents.get(order):
            if not (step.job.snapshot or any(it.kind == "unmapped_path" for it in view.reasons)):
                view.reasons += paths.reasons(state, step.requirements, content.plan, content.tasks)
            add_origins(view, step.requirements, content.plan)
        return view

    return api.Explanation(steps=await backend.view_each(range(len(steps)), explain))


async def explain_one_step(backend: Backend, job_id: str, step_order: int) -> api.StepExplanation:
    view, requirements = await backend.view_job(
        job_id,
        lambda state, job: (_view_step(state, step := job.steps[step_order]), step.requirements),
    )
    if view.verdict is not Verdict.NONE:
        add_origins(view, requirements, (await backend.contents.get(job_id, step_order)).plan)
    return view


async def find_unknown_workers(backend: Backend, options: JobOptions) -> list[api.Reason]:
    """The entries of `only` and `exclude` that match no worker."""
    check_patterns("only", options.only)
    check_patterns("exclude", options.exclude)
    choice = worker_choice(options.only, options.exclude)
    async with backend.loop.reading() as state:
        return [view_reason(it) for it in unknown_workers(state, choice)]


async def get_demand(backend: Backend) -> api.Demand:
    return await backend.view_farm(_view_demand)


def _view_demand(state: SchedulerState) -> api.Demand:
    unmet = [
        api.Shortage(
            requirement=describe_shortage(shortage),
            needs=[_view_need(need) for need in shortage.needs],
            task_count=sum(steps.values()),
            job_count=len(job_ids := list(dict.fromkeys(step.job.id for step in steps))),
            job_ids=job_ids[:_JOB_IDS_SHOWN],
        )
        for shortage, steps in unmet_demand(state).items()
    ]
    queued = [
        api.Backlog(
            requirements=[describe_need(need) for need in requirements.needs],
            needs=[_view_need(need) for need in requirements.needs],
            farm_id=requirements.farm_id,
            queue_id=requirements.queue_id,
            task_count=sum(steps.values()),
            job_count=len({step.job for step in steps}),
            available_worker_count=_available_count(state, requirements, steps),
        )
        for requirements, steps in queued_demand(state).items()
    ]
    return api.Demand(
        unmet=sorted(unmet, key=lambda it: -it.task_count),
        queued=sorted(queued, key=lambda it: -it.task_count),
    )


def add_origins(view: api.StepExplanation, requirements: Requirements, plan: StepPlan) -> None:
    """Each is told in the funnel, and as a reason where it keeps the step from running."""
    for need, origin in find_origins(plan, requirements.needs).items():
        for stage in (it for it in view.funnel if it.need == _view_need(need)):
            stage.origin = origin
            if view.verdict is Verdict.UNMATCHED and stage.ruled_out:
                view.reasons.append(view_reason(Origin(need, origin)))


def _view_need(need: Need) -> api.Need:
    return msgspec.convert(need, api.Need, from_attributes=True)


def _available_count(
    state: SchedulerState, requirements: Requirements, steps: Iterable[Step]
) -> int:
    choices = {step.job.choice for step in steps}
    names = (worker.profile.name for worker in available_workers(state, requirements))
    return sum(ANY_WORKER in choices or any(it.allows(name) for it in choices) for name in names)


def _view_step(state: SchedulerState, step: Step) -> api.StepExplanation:
    reasons = explain_step(state, step, time.time())
    requirements, choice = fit_of_waiting(state, step)
    view = view_explanation(
        state, step.name, requirements, verdict_of(state, step), reasons, choice
    )
    view.waiting_task_count = step.waiting_count + len(step.blocked)
    return view


def view_explanation(
    state: SchedulerState,
    name: str,
    requirements: Requirements,
    verdict: Verdict,
    reasons: Iterable[Reason],
    choice: WorkerChoice = ANY_WORKER,
) -> api.StepExplanation:
    survey = survey_workers(state, requirements)
    funnel, remaining = [], survey.worker_count
    if survey.other_queue_workers:
        serving = f"serves {describe_queue(queue_name(state, requirements))}"
        ruled_out = len(survey.other_queue_workers)
        funnel.append(
            api.FunnelStage(requirement=serving, ruled_out=ruled_out, remaining=remaining)
        )
    for need in requirements.needs:
        if not names.pool_name(need.name):
            remaining -= survey.first_ruled_out[need]
            ruled_out = survey.ruled_out[need]
            stage = api.FunnelStage(
                requirement=describe_need(need),
                need=_view_need(need),
                ruled_out=ruled_out,
                remaining=remaining,
            )
            funnel.append(stage)
    allowed = allowed_workers(state, requirements, choice)
    if choice is not ANY_WORKER:
        known = (
            it for it in state.workers.values() if serves(state, it.worker_class, requirements)
        )
        stage = api.FunnelStage(
            requirement=describe_choice(choice),
            ruled_out=sum(not choice.allows(it.profile.name) for it in known),
            remaining=len(allowed),
        )
        funnel.append(stage)
    return api.StepExplanation(
        name=name,
        verdict=verdict,
        reasons=[view_reason(reason) for reason in reasons],
        worker_count=len(state.workers),
        fitting_worker_count=len(allowed),
        available_worker_count=sum(it.is_available_for(requirements) for it in allowed),
        funnel=funnel,
    )
