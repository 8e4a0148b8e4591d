"""Running tasks again from a page: the question before, and the notice after."""

from fastapi import Request, Response

from sqi.errors import ConflictError
from sqi.formatting import counted
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service.results.causes import name_tasks
from sqi.server.service.steering import requeue
from sqi.server.web.rendering import notice, question


def ask_to_requeue(request: Request, preview: api.RequeuePreview) -> Response:
    tasks = counted(preview.task_count, "task")
    # The list may be cut, and work of other jobs must not be lost unseen.
    other_count = len({step.job_id for step in preview.steps if step.job_id})
    where = f", in this job and {counted(other_count, 'other')}" if other_count else ""
    return question(
        request,
        f"run {tasks} again{where}?",
        verb=f"Run {tasks} again",
        details=[_describe(step) for step in preview.steps],
    )


def _describe(step: api.RequeuedStep) -> str:
    text = name_tasks(step.frames, step.task_count, step.name)
    if step.job_id:
        text += f" in the job {step.job_name} ({step.job_id[:8]}), since it needs these frames"
    elif step.is_dependent:
        text += ", since it depends on a step that runs again"
    if step.running_count:
        text += f"; {counted(step.running_count, 'running task')} will be stopped first"
        if not step.is_dependent:
            text += ", and started on another worker if one fits"
    return text


async def requeue_and_tell(
    request: Request,
    backend: BackendDep,
    caller: Principal,
    job_id: str,
    wanted: api.RequeueRequest,
) -> Response:
    try:
        done = await requeue.requeue(backend, caller, job_id, wanted)
    except ConflictError as refusal:
        raise ConflictError(str(refusal).replace(f"job {job_id}", "this job")) from None
    if not done.retried:
        return notice(request, "nothing was queued: that work still waits", tone="neutral")
    return notice(request, f"{counted(done.retried, 'task')} queued again")
