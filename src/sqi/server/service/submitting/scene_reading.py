"""Has a worker read a scene: a job of one task, whose log holds the report. It is then removed."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from sqi.errors import ConflictError, SqiError
from sqi.integrations.blender import worker_reading
from sqi.integrations.blender.report import SceneReport, parse_report
from sqi.integrations.presets import read_preset
from sqi.integrations.scenes import SCENE_PARAMETER
from sqi.model.job_options import JobOptions
from sqi.model.output_paths import is_relative
from sqi.model.parameter_errors import ParameterError
from sqi.model.states import JobStatus
from sqi.model.task_ids import step_id
from sqi.protocol.api import LARGEST_INTEGER
from sqi.protocol.scenes import LONGEST_PATH, LONGEST_READING_S, LONGEST_WAIT_S, ReadRequest
from sqi.scheduler.explain.paths import is_unmapped_everywhere
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.requesters import require_client
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service import jobs
from sqi.server.service.results import attempts
from sqi.server.service.submitting import checks
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.submitting.submit import submit_job
from sqi.server.service.submitting.uploaded_jobs import as_submitter_sees
from sqi.server.service.template_reader import in_reader
from sqi.server.workers.logs import LogText

_POLL_S = 0.1
_PIECES_PER_PAGE = 16
_NEWER_TRIES = 3
_WAY_ROUND = "or give the frames and no movie, so that the scene need not be read first"


class NoReaderError(ConflictError):
    """No worker could read the scene in time. `cause` ends in advice."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, {_WAY_ROUND}")
        self.cause = cause


async def read_scene(
    backend: Backend,
    caller: Principal,
    request: ReadRequest,
    queue_parameters: Mapping[str, str],
    wait_s: float = LONGEST_WAIT_S,
    snapshot_id: str | None = None,
) -> SceneReport:
    """`wait_s` is for a worker to begin."""
    authorize(caller, Permission.WRITE_JOBS)
    if len(request.path) > LONGEST_PATH:
        raise _refusal(f"the scene's path is longer than {LONGEST_PATH} characters; shorten it")
    if not request.path or is_relative(request.path):
        raise _refusal(
            f"a worker cannot find the scene {request.path[:300]!r}; give its full path, on "
            "storage that the workers share"
        )
    template = read_preset(worker_reading.PRESET)
    parameters = await in_reader(
        worker_reading.reading_values, template, request.path, request.parameters
    )
    reading = Submission(
        template=template,
        source=f"preset {worker_reading.PRESET}",
        parameters=parameters,
        queue_parameters=queue_parameters,
        farm_id=request.farm_id,
        queue_id=request.queue_id,
        snapshot_id=snapshot_id,
        is_errand=True,
        options=JobOptions(priority=await _ahead_of(backend, caller), max_attempts=1),
    )
    log, failure = await _run(backend, caller, reading, wait_s)
    for _ in range(_NEWER_TRIES):
        if not (failure and (newer := worker_reading.for_newer_blender(parameters, log))):
            break
        again = replace(reading, parameters=newer)
        if await _obstacle(backend, again):
            break
        log, failure = await _run(backend, caller, again, wait_s)
    if failure:
        raise _refusal(failure)
    report = parse_report(log)
    return as_submitter_sees(report, request.path) if snapshot_id else report


def _refusal(message: str) -> ParameterError:
    return ParameterError(message, {SCENE_PARAMETER: message})


async def _ahead_of(backend: Backend, caller: Principal) -> int:
    """A priority above the default, and above all that the caller has on the farm."""
    async with backend.loop.reading() as state:
        own = [job.options.priority for job in state.jobs.values() if job.owner == caller.name]
    return min(max([JobOptions().priority, *own]) + 1, LARGEST_INTEGER)


async def _obstacle(backend: Backend, reading: Submission) -> str:
    """Why waiting would not help. Empty if it might."""
    (step,) = (await checks.check_job(backend, reading)).steps
    if step.available_worker_count:
        return ""
    return step.reasons[0].message.rstrip(".") if step.reasons else "none is online"


async def _run(
    backend: Backend, caller: Principal, reading: Submission, wait_s: float
) -> tuple[str, str]:
    """The task's log, and why it failed if it did."""
    if cause := await _obstacle(backend, reading):
        raise NoReaderError(f"no worker can read the scene: {cause}. Start one")
    job = await submit_job(backend, caller, reading)
    try:
        status = await _wait(backend, job.id, wait_s)
        tried = (await attempts.list_task_attempts(backend, f"{step_id(job.id, 0)}.0")).items
        if status is JobStatus.CANCELED or not tried:
            raise ConflictError("the job that was reading the scene was canceled; try again")
        last = tried[-1]
        log = await asyncio.to_thread(_read_log, backend, job.id, last.id)
        if status is JobStatus.COMPLETED:
            return log, ""
        return log, f"worker {last.worker_name} could not read the scene: {last.message}"
    finally:
        with suppress(SqiError):  # somebody has deleted it, or the database is away
            await asyncio.shield(jobs.delete_job(backend, caller, job.id))


async def _wait(backend: Backend, job_id: str, wait_s: float) -> JobStatus:
    deadline, has_begun = time.monotonic() + wait_s, False
    while True:
        status, is_running = await backend.view_job(
            job_id, lambda _, job: (job.status, bool(job.steps[0].running))
        )
        if status.is_terminal:
            return status
        if is_running and not has_begun:
            deadline, has_begun = time.monotonic() + LONGEST_READING_S, True
        await require_client()
        if not is_running and not has_begun:
            await _check_wait(backend, job_id, is_over=time.monotonic() > deadline)
        elif time.monotonic() > deadline:
            raise NoReaderError(
                f"the worker did not read the scene within {LONGEST_READING_S} s. Submit it from "
                "a machine that has the application"
            )
        await asyncio.sleep(_POLL_S)


async def _check_wait(backend: Backend, job_id: str, *, is_over: bool) -> None:
    is_stuck = await backend.view_job(
        job_id,
        lambda state, job: job.is_queue_paused or is_unmapped_everywhere(state, job.steps[0]),
    )
    if is_over or is_stuck:
        cause = (await jobs.get_job(backend, job_id)).waiting_reason or "all are busy"
        raise NoReaderError(f"no worker is free to read the scene: {cause}. Try again later")


def _read_log(backend: Backend, job_id: str, attempt_id: str) -> str:
    """Its first page and its last. A scene's add-ons may print any amount in between."""
    pieces = backend.logs.read(job_id, attempt_id, 0, _PIECES_PER_PAGE)
    head, tail = list(pieces), deque[LogText](maxlen=_PIECES_PER_PAGE)
    while pieces:
        pieces = backend.logs.read(job_id, attempt_id, pieces[-1].end_offset, _PIECES_PER_PAGE)
        tail += pieces
    return "".join(it.text for it in (*head, *tail))
