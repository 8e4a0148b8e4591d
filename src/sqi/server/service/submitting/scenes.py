"""Submissions that leave their frames, or a movie, to the scene."""

from dataclasses import dataclass, replace
from functools import cache

from sqi.errors import InputError
from sqi.integrations import scenes
from sqi.integrations.presets import read_preset
from sqi.integrations.scenes import Problem
from sqi.model.matching.requirements import GPU, TAG_PREFIX, Requirements
from sqi.protocol import api
from sqi.protocol.scenes import LONGEST_WAIT_S, ReadRequest
from sqi.scheduler.lifecycle.scouts import check_options
from sqi.scheduler.placement.classes import fitting_workers
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.files.uploads import authorize_snapshot
from sqi.server.service.submitting.scene_reading import read_scene
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import (
    authorize_submission,
    choose_queue,
    is_repeat,
    prepare,
    submit_job,
)
from sqi.server.service.template_reader import in_reader

_PROBLEMS_SHOWN = 20

_preset_text = cache(read_preset)


@dataclass(frozen=True, slots=True)
class Plan:
    asked: Submission
    fitted: Submission  # to the scene, if that was read
    problems: tuple[Problem, ...] = ()


async def submit(backend: Backend, caller: Principal, request: Submission) -> api.JobDetail:
    return await submit_plan(backend, caller, await make_plan(backend, caller, request))


async def make_plan(backend: Backend, caller: Principal, request: Submission) -> Plan:
    authorize_submission(caller, request)
    if request.snapshot_id:
        await authorize_snapshot(backend, caller, request.snapshot_id)
    check_options(request.options)  # before a reading is spent on them
    if request.movie and not takes_scene(request.template):
        raise InputError(f"movie: only the preset {scenes.PRESET} can add a movie; leave it out")
    if not _needs_reading(request) or await is_repeat(backend, request.job_id(caller), request):
        return Plan(request, request)
    # A misspelt value should not cost a reading, nor hide behind the scene's problems.
    await prepare(backend, without_reading(request))
    return await fit_to_scene(backend, caller, request)


async def fit_to_scene(
    backend: Backend, caller: Principal, request: Submission, wait_s: float = LONGEST_WAIT_S
) -> Plan:
    """Has a worker read the scene. `wait_s` is for one to begin."""
    wanted = ReadRequest(
        path=request.parameters[scenes.SCENE_PARAMETER],
        parameters=dict(request.parameters),
        farm_id=request.farm_id,
        queue_id=request.queue_id,
    )
    report = await read_scene(
        backend, caller, wanted, request.queue_parameters, wait_s, request.snapshot_id
    )
    job = await in_reader(
        scenes.plan_scene_job,
        report,
        request.parameters,
        movie=request.movie,
        farm_has_gpu=await _has_gpu(backend, request),
    )
    fitted = replace(request, template=job.template, source=job.source, parameters=job.parameters)
    return Plan(request, fitted, tuple(sorted(job.problems, key=lambda it: not it.is_failure)))


async def submit_plan(backend: Backend, caller: Principal, plan: Plan) -> api.JobDetail:
    refuse_failures(plan)
    return await submit_job(backend, caller, plan.asked, plan.fitted)


def refuse_failures(plan: Plan) -> None:
    if failures := [it for it in plan.problems if it.is_failure]:
        lines = [f"{it.kind}: {it.message}" for it in failures[:_PROBLEMS_SHOWN]]
        if rest := failures[_PROBLEMS_SHOWN:]:
            lines.append(f"and {len(rest)} more")
        advice = scenes.advice_for(failures, plan.fitted.parameters)
        raise InputError("\n".join([f"{plan.fitted.source} would fail:", *lines, advice]))


def takes_scene(template: str) -> bool:
    """Whether it is the preset that can take its frames from the scene. An edited copy is not."""
    return template == _preset_text(scenes.PRESET)


def without_reading(request: Submission) -> Submission:
    """For a check, which runs nothing: one frame stands for the scene's."""
    if takes_scene(request.template) and not request.parameters.get("Frames", "").strip():
        return replace(request, parameters={**request.parameters, "Frames": "1"})
    return request


def _needs_reading(request: Submission) -> bool:
    values = request.parameters
    wants_movie = bool(request.movie and values.get(scenes.SCENE_PARAMETER))
    return (wants_movie or scenes.leaves_frames_to_scene(values)) and takes_scene(request.template)


async def _has_gpu(backend: Backend, request: Submission) -> bool:
    """Among the workers that the job's queue can use, and that have the application."""
    async with backend.loop.reading() as state:
        queue = choose_queue(state.catalog, request)
        needs = Requirements(farm_id=queue.farm_id, queue_id=queue.id)
        offers = (it.offer for it in fitting_workers(state, needs))
        tag = TAG_PREFIX + scenes.APPLICATION
        return any(it.amounts.get(GPU) and it.attributes.get(tag) for it in offers)
