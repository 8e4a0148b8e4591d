"""One task: its attempts and their logs."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from sqi.errors import BadRequestError, NotFoundError
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.service import attempts, jobs, log_views, previews, requeue, tasks
from sqi.server.web.forms import PostedForm
from sqi.server.web.job import FRAMES_PER_PAGE
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

_ATTEMPTS_SHOWN = 50
_PICTURES_SHOWN = 50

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
    q: str = "",
) -> Response:
    task = await tasks.get_task(backend, task_id)
    history = (await attempts.list_task_attempts(backend, task_id)).items
    shown = next((it for it in reversed(history) if attempt in ("", it.id)), None)
    if attempt and shown is None:
        raise NotFoundError(f"this task has no attempt {attempt!r}")
    # The script asks for the rest of the log itself, and keeps the matches that it has.
    wants_log = shown is not None and "x-script" not in request.headers
    key = parse_task_id(task.id)
    itself = range(key.task_index, key.task_index + 1)
    pictures = await previews.list_previews(
        backend, key.job_id, key.step_order, itself, _PICTURES_SHOWN
    )
    return render(
        request,
        "task",
        pictures=pictures,
        task=task,
        sheet_size=FRAMES_PER_PAGE,
        job=(await jobs.view_jobs(backend, [task.job_id]))[0],
        attempts=history[-_ATTEMPTS_SHOWN:],
        shown=shown,
        excerpt=await log_views.read_excerpt(backend, shown, at) if shown else None,
        matches=await log_views.search(backend, shown, q) if shown and q and wants_log else [],
        most_matches=log_views.MOST_MATCHES,
        window_bytes=log_views.WINDOW_BYTES,
    )


@router.post("/tasks/{task_id}")
async def change_task(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm, task_id: str
) -> Response:
    match form.text("do"):
        case "cancel":
            await tasks.cancel_task(backend, caller, task_id)
            return notice(request, "the task is canceled")
        case "retry":
            job_id = parse_task_id(task_id).job_id
            await requeue.requeue(backend, caller, job_id, api.RequeueRequest(task_ids=[task_id]))
            return notice(request, "the task is queued again")
    raise BadRequestError("choose retry or cancel")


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
