"""Why work waits, and what the farm lacks."""

import time
from collections.abc import Iterable
from dataclasses import asdict

from msgspec.structs import replace

from sqi.model.matching import requirements as names
from sqi.model.matching.requirements import Requirements
from sqi.model.matching.wording import describe_need
from sqi.model.states import StepStatus, Verdict
from sqi.protocol import api
from sqi.scheduler.explain import steps as explain
from sqi.scheduler.explain.demand import queued_demand, unmet_demand
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.classes import available_workers
from sqi.scheduler.placement.queues import describe_groups
from sqi.scheduler.state import Job, SchedulerState, Step
from sqi.server.runtime.backend import Backend
from sqi.server.service.submission import Submission, prepare
from sqi.server.service.unmapped_paths import PathCheck

_JOB_IDS_SHOWN = 10


async def explain_job(backend: Backend, job_id: str) -> api.Explanation:
    paths = PathCheck()

    def view(
        state: SchedulerState, job: Job
    ) -> tuple[list[api.StepExplanation], dict[int, Requirements]]:
        unfinished = {
            step.order: step.requirements
            for step in job.steps
            if step.status is not StepStatus.COMPLETED
        }
        for requirements in unfinished.values():
            paths.look_at(state, requirements)
        return [_explain_step(state, step) for step in job.steps], unfinished

    steps, unfinished = await backend.view_job(job_id, view)
    for order, requirements in unfinished.items():
        content = await backend.contents.get(job_id, order)
        steps[order].reasons += paths.reasons(requirements, content.plan, content.tasks)
    return api.Explanation(steps=steps)


async def explain_one_step(backend: Backend, job_id: str, step_order: int) -> api.StepExplanation:
    return await backend.view_job(
        job_id, lambda state, job: _explain_step(state, job.steps[step_order])
    )


async def check_job(backend: Backend, request: Submission) -> api.Explanation:
    """What each step would meet, were the job submitted now."""
    prepared, queue = await prepare(backend, request)
    steps, paths = [], PathCheck()
    async with backend.loop.reading() as state:
        for step in prepared.steps:
            requirements = replace(step.requirements, farm_id=queue.farm_id, queue_id=queue.id)
            fits = survey_workers(state, requirements).fitting
            verdict = Verdict.QUEUED if fits else Verdict.UNMATCHED
            reasons = explain.explain_requirements(state, requirements, time.time())
            steps.append(_view(state, step.name, requirements, verdict, reasons))
            steps[-1].waiting_task_count = step.tasks.count
            paths.look_at(state, requirements)
            steps[-1].reasons += paths.reasons(requirements, step.plan, step.tasks)
    return api.Explanation(steps=steps)


async def get_demand(backend: Backend) -> api.Demand:
    async with backend.loop.reading() as state:
        unmet = [
            api.Shortage(
                requirement=lack,
                task_count=_waiting_count(steps),
                job_count=len(job_ids := list(dict.fromkeys(step.job.id for step in steps))),
                job_ids=job_ids[:_JOB_IDS_SHOWN],
            )
            for lack, steps in unmet_demand(state).items()
        ]
        queued = [
            api.Backlog(
                requirements=[describe_need(need) for need in requirements.needs],
                task_count=_waiting_count(steps),
                job_count=len({step.job for step in steps}),
                available_worker_count=sum(1 for _ in available_workers(state, requirements)),
            )
            for requirements, steps in queued_demand(state).items()
        ]
    return api.Demand(
        unmet=sorted(unmet, key=lambda it: -it.task_count),
        queued=sorted(queued, key=lambda it: -it.task_count),
    )


def _waiting_count(steps: Iterable[Step]) -> int:
    return sum(len(step.waiting) + len(step.delayed) for step in steps)


def _explain_step(state: SchedulerState, step: Step) -> api.StepExplanation:
    reasons = explain.explain_step(state, step, time.time())
    view = _view(state, step.name, step.requirements, explain.verdict_of(state, step), reasons)
    view.waiting_task_count = _waiting_count([step])
    return view


def _view(
    state: SchedulerState,
    name: str,
    requirements: Requirements,
    verdict: Verdict,
    reasons: Iterable[Reason],
) -> api.StepExplanation:
    survey = survey_workers(state, requirements)
    funnel, remaining = [], survey.worker_count
    if survey.outsiders:
        serving = f"serves {describe_groups(state, requirements)}"
        ruled_out = len(survey.outsiders)
        funnel.append(
            api.FunnelStage(requirement=serving, ruled_out=ruled_out, remaining=remaining)
        )
    for need in requirements.needs:
        if not names.pool_name(need.name):
            remaining -= survey.first_ruled_out[need]
            ruled_out = survey.ruled_out[need]
            stage = api.FunnelStage(
                requirement=describe_need(need), ruled_out=ruled_out, remaining=remaining
            )
            funnel.append(stage)
    return api.StepExplanation(
        name=name,
        verdict=verdict,
        reasons=[api.Reason(**asdict(reason)) for reason in reasons],
        worker_count=len(state.workers),
        fitting_worker_count=len(survey.fitting),
        available_worker_count=sum(it.is_available_for(requirements) for it in survey.fitting),
        funnel=funnel,
    )
