"""Which workers could run a job that has not been submitted."""

import dataclasses
import time

from msgspec.structs import replace

from sqi.model.worker_patterns import worker_choice
from sqi.protocol import api
from sqi.scheduler.explain.steps import explain_requirements, verdict_for
from sqi.scheduler.lifecycle.scouts import check_options
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.explanations import add_origins, view_explanation
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import prepare
from sqi.server.service.template_reader import in_reader
from sqi.server.service.unmapped_paths import PathCheck
from sqi.templates import checking
from sqi.templates.prepare import PreparedStep


async def check_job(backend: Backend, request: Submission) -> api.Explanation:
    """What each step would meet, were the job submitted now."""
    check_options(request.options)
    prepared, queue = await prepare(backend, request)
    choice = worker_choice(request.options.only, request.options.exclude)
    paths = PathCheck()

    def explain(state: SchedulerState, step: PreparedStep) -> api.StepExplanation:
        requirements = replace(step.requirements, farm_id=queue.farm_id, queue_id=queue.id)
        verdict = verdict_for(state, requirements, choice)
        reasons = explain_requirements(state, requirements, time.time(), choice)
        view = view_explanation(state, step.name, requirements, verdict, reasons, choice)
        view.waiting_task_count = step.tasks.count
        if not request.snapshot_id:
            view.reasons += paths.reasons(state, requirements, step.plan, step.tasks)
        add_origins(view, requirements, step.plan)
        return view

    return api.Explanation(steps=await backend.view_each(prepared.steps, explain))


async def check_draft(backend: Backend, draft: Submission) -> list[api.StepExplanation]:
    """`check_job` for a form that is being filled in, whose parameters may lack values."""
    checked = await in_reader(checking.check_job, draft.template, draft.parameters, draft.source)
    whole = dataclasses.replace(draft, parameters={**draft.parameters, **checked.placeholders})
    return (await check_job(backend, whole)).steps if checked.job else []
