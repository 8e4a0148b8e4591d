"""One task: its attempts and their logs."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from sqi.errors import BadRequestError, NotFoundError
from sqi.formatting import some_of
from sqi.model.states import TaskStatus
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.service import jobs, tasks
from sqi.server.service.files import downloads
from sqi.server.service.results import attempts, frames, log_search, log_views, previews
from sqi.server.service.steering import requeue
from sqi.server.web.forms import PostedForm
from sqi.server.web.pages.requeueing import ask_to_requeue, requeue_and_tell
from sqi.server.web.pages.short_ids import redirect_if_short
from sqi.server.web.pages.skipping import skip_or_ask
from sqi.server.web.rendering import notice, page_router, question, render
from sqi.server.web.users import CurrentUser, JobWriter

_ATTEMPTS_SHOWN = 50
_PICTURES_SHOWN = 50
_FILES_SHOWN = 100
_HAS_WORK = (TaskStatus.ASSIGNED, TaskStatus.RUNNING, TaskStatus.SUCCEEDED)  # that could be lost

Offset = Annotated[int, Query(ge=0, le=LARGEST_CURSOR)]

router = page_router()


@router.get("/tasks/{task_id}")
async def show_task(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    task_id: str,
    attempt: str = "",
    at: Offset | None = None,
    q: Annotated[str, Query(max_length=log_search.LONGEST_SEARCH_CHARS)] = "",
) -> Response:
    if redirect := await redirect_if_short(request, backend, task_id):
        return redirect
    task = await tasks.get_task(backend, task_id)
    history = (await attempts.list_task_attempts(backend, task_id)).items
    shown = next((it for it in reversed(history) if attempt in ("", it.id)), None)
    if attempt and shown is None:
        raise NotFoundError(f"this task has no attempt {attempt!r}")
    key = parse_task_id(task.id)
    itself = range(key.task_index, key.task_index + 1)
    pictures = await previews.list_previews(
        backend, key.job_id, key.step_order, itself, _PICTURES_SHOWN + 1
    )
    job = await jobs.get_job(backend, task.job_id)
    stored = job.upload and await downloads.list_files(backend, job.id, 0, _FILES_SHOWN + 1, key)
    return render(
        request,
        "task",
        pictures=pictures,
        most_pictures=_PICTURES_SHOWN,
        task=task,
        job=job,
        files=stored.items if stored else [],
        most_files=_FILES_SHOWN,
        has_frames=await frames.has_frames(backend, key),
        attempts=history[-_ATTEMPTS_SHOWN:],
        attempt_count=len(history),
        shown=shown,
        excerpt=await log_views.read_excerpt(backend, shown, at) if shown else None,
        matches=await log_search.search(backend, shown, q) if shown and q else [],
        most_matches=log_search.MOST_MATCHES,
        longest_search=log_search.LONGEST_SEARCH_CHARS,
        split_at_hits=log_search.split_at_hits,
        window_bytes=log_views.WINDOW_BYTES,
    )


@router.post("/tasks/{task_id}")
async def change_task(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm, task_id: str
) -> Response:
    task = await tasks.get_task(backend, task_id)
    await jobs.authorize_change(backend, caller, task.job_id)
    match form.text("do"):
        case "cancel" if task.status.is_terminal:
            text = f"nothing was canceled: the task has ended as {task.status}"
            return notice(request, text, tone="neutral")
        case "cancel" if form.is_unconfirmed:
            details = await _effects_of_canceling(backend, task)
            return question(
                request, f"cancel {task.name}?", verb="Cancel the task", details=details
            )
        case "cancel":
            await tasks.cancel_task(backend, caller, task.id)
            return notice(request, "the task is canceled")
        case "retry":
            wanted = api.RequeueRequest(task_ids=[task.id])
            if form.is_unconfirmed:
                preview = await requeue.preview_requeue(backend, caller, task.job_id, wanted)
                if preview.task_count > 1 or (preview.task_count and task.status in _HAS_WORK):
                    return ask_to_requeue(request, preview)
            return await requeue_and_tell(request, backend, caller, task.job_id, wanted)
        case "skip":
            steps = (await jobs.get_job(backend, task.job_id)).steps
            step = steps[parse_task_id(task.id).step_order]
            return await skip_or_ask(request, backend, caller, form, task.job_id, step, [task.id])
    raise BadRequestError("choose retry, skip or cancel")


async def _effects_of_canceling(backend: BackendDep, task: api.Task) -> list[str]:
    history = (await attempts.list_task_attempts(backend, task.id)).items
    effects = ["It is not running."]
    if history and (attempt := history[-1]).outcome is None:
        shared = f", with all {attempt.task_count:,} tasks of its chunk" * (attempt.task_count > 1)
        effects = [f"Its run on {attempt.worker_name} is stopped{shared}."]
    steps = (await jobs.get_job(backend, task.job_id)).steps
    own_name = steps[parse_task_id(task.id).step_order].name
    if later := [step.name for step in steps if own_name in step.depends_on]:
        effects.append(f"What needs it will not run: in {some_of(later)}, and in any step after.")
    return effects


@router.get("/attempts/{attempt_id}/log")
async def read_log(
    backend: BackendDep, _user: CurrentUser, attempt_id: str, at: Offset
) -> Response:
    attempt = await attempts.get_attempt(backend, attempt_id)
    excerpt = await log_views.read_excerpt(backend, attempt, at)
    if excerpt.size_bytes - at > 10 * log_views.WINDOW_BYTES:  # it prints faster than anyone reads
        excerpt = await log_views.read_excerpt(backend, attempt, None)
    offsets = {
        "X-Start": excerpt.start_offset,
        "X-End": excerpt.end_offset,
        "X-Size": excerpt.size_bytes,
    }
    return PlainTextResponse(excerpt.text, headers={key: str(it) for key, it in offsets.items()})


@router.get("/attempts/{attempt_id}/download")
async def download_log(backend: BackendDep, _user: CurrentUser, attempt_id: str) -> Response:
    attempt = await attempts.get_attempt(backend, attempt_id)
    name = f"{attempt.task_id}-attempt-{attempt.attempt_number}.log"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(log_views.read_blocks(backend, attempt), 200, headers, "text/plain")
