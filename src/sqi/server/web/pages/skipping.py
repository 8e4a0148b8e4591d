"""Skipping frames from a page: the question before, and the notice after."""

from collections.abc import Sequence

from fastapi import Request, Response

from sqi.formatting import counted, frame_noun, some_of
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service.results.causes import name_tasks
from sqi.server.service.steering import skipping
from sqi.server.service.steering.skip_preview import SkipPreview, name_frames, preview_skip
from sqi.server.web.forms import Form
from sqi.server.web.rendering import notice, question

_PARTS_SHOWN = 10


async def skip_or_ask(
    request: Request,
    backend: BackendDep,
    caller: Principal,
    form: Form,
    job_id: str,
    step: api.Step,
    task_ids: Sequence[str],
) -> Response:
    """The frames are those of the form's field, and those of these tasks."""
    frames = await name_frames(backend, job_id, step.step_order, form.text("frames"), task_ids)
    wanted = api.SkipRequest(frames=frames, step=step.name)
    preview = await preview_skip(backend, job_id, step.step_order, wanted)
    if preview.task_count and form.is_unconfirmed:
        return _ask(request, frames, step.name, preview)
    if preview.task_count:
        done = await skipping.skip_frames(backend, caller, job_id, wanted)
        if done.skipped:
            return notice(request, f"{counted(done.skipped, 'frame')} skipped")
    return notice(request, "nothing was skipped: that work is done already", tone="neutral")


def _ask(request: Request, frames: str, step_name: str, preview: SkipPreview) -> Response:
    noun = frame_noun(frames)
    details = [f"This touches {name_tasks(preview.task_frames, preview.task_count, step_name)}."]
    if preview.running_count:
        details.append(f"{counted(preview.running_count, 'running task')} will be stopped.")
    if preview.done_count:
        details.append(f"What is done already stays: {counted(preview.done_count, 'task')}.")
    details.append(
        "What depends on a skipped frame goes on without it, and the job gets a warning."
    )
    shown = some_of([it.strip()[:40] for it in frames.split(",")], _PARTS_SHOWN)
    return question(request, f"skip {noun} {shown}?", verb=f"Skip the {noun}", details=details)
