"""Keeps what a job took from its scene true, when the job is changed or submitted again."""

from collections.abc import Mapping
from dataclasses import replace

from sqi.errors import ConflictError
from sqi.integrations import scenes
from sqi.model.parameter_errors import ParameterError
from sqi.protocol.scenes import LONGEST_WAIT_S
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.submitting.scene_reading import NoReaderError
from sqi.server.service.submitting.scenes import fit_to_scene, refuse_failures, takes_scene
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import prepare

# For a reading that a copy can do without, since its tasks warn of a scene that has changed.
OPTIONAL_READING_WAIT_S = 5


async def refit_edit(
    backend: Backend,
    caller: Principal,
    request: Submission,
    earlier: Mapping[str, str],
    *,
    has_results: bool,
) -> Submission:
    """`earlier` are the job's values. Its frames and its movie stay, unless the edit names them."""
    if not _is_from_scene(request):
        return request
    if has_results and (names := scenes.moves_movie_images(earlier, request.parameters)):
        advice = (
            "the movie would lack the frames that have been rendered under the present name; "
            "resubmit the job with this value"
        )
        raise ParameterError(f"parameter {names[0]}: {advice}", dict.fromkeys(names, advice))
    if not scenes.needs_reading(earlier, request.parameters):
        return request
    values = scenes.values_for_edit(request.template, earlier, request.parameters)
    try:
        return await _refit(backend, caller, request, values)
    except NoReaderError as error:
        raise _cannot_read(error) from None


async def refit_copy(
    backend: Backend, caller: Principal, request: Submission, earlier: Mapping[str, str]
) -> Submission:
    """What the scene said then gives way to what it says now."""
    asks_scene = takes_scene(request.template) and scenes.leaves_frames_to_scene(request.parameters)
    if not (asks_scene or _is_from_scene(request)):
        return request
    is_needed = scenes.needs_reading(earlier, request.parameters)
    if request.snapshot_id and not (is_needed or asks_scene):
        return request  # it cannot have changed
    if request.environments and not is_needed:
        return request  # a reading runs without them, and they may supply the application
    values = scenes.values_as_asked(request.template, request.parameters)
    try:
        return await _refit(
            backend,
            caller,
            request,
            values,
            LONGEST_WAIT_S if is_needed else OPTIONAL_READING_WAIT_S,
        )
    except NoReaderError as error:
        if is_needed:
            raise _cannot_read(error) from None
        return request


def _is_from_scene(request: Submission) -> bool:
    return request.source.startswith("scene ") and bool(
        scenes.source_of_job(request.template, request.parameters)
    )


async def _refit(
    backend: Backend,
    caller: Principal,
    request: Submission,
    values: dict[str, str],
    wait_s: float = LONGEST_WAIT_S,
) -> Submission:
    # A misspelt value should not cost a reading.
    frames = request.parameters["Frames"].strip() or "1"
    await prepare(backend, replace(request, parameters={**request.parameters, "Frames": frames}))
    movie = values.pop(scenes.MOVIE_PARAMETER, None)
    wanted = replace(request, parameters=values, queue_parameters=values, movie=movie)
    plan = await fit_to_scene(backend, caller, wanted, wait_s)
    refuse_failures(plan)
    return replace(plan.fitted, queue_parameters={})


def _cannot_read(error: NoReaderError) -> ConflictError:
    return ConflictError(
        f"this change needs the scene to be read again, but {error.cause}, or submit the scene as "
        "a new job"
    )
