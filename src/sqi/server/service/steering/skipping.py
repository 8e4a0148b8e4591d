"""Skipping frames: they count as done without being rendered."""

from sqi.errors import InputError
from sqi.protocol import api
from sqi.scheduler.events import FramesSkipped
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.server.service.jobs import authorize_change
from sqi.server.service.steering.step_names import order_of_step

LONGEST_FRAMES = 10_000  # characters; the scheduler reads them between two assignments


async def skip_frames(
    backend: Backend, caller: Principal, job_id: str, request: api.SkipRequest
) -> api.FramesSkipped:
    await authorize_change(backend, caller, job_id)
    if len(request.frames) > LONGEST_FRAMES:
        raise InputError(
            f"frames: that is more than {LONGEST_FRAMES:,} characters; name fewer at a time"
        )
    if not request.frames.strip():
        raise InputError("frames: none are named; write them like 12,40-45")
    order = None
    if request.step is not None:
        names = await backend.view_job(job_id, lambda _, job: [it.name for it in job.steps])
        order = order_of_step(request.step, names)
    skipped = await backend.loop.ask(FramesSkipped(job_id, request.frames, order))
    return api.FramesSkipped(job_id=job_id, skipped=skipped)
