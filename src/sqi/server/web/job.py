"""One job: its steps, frames, pictures, outputs, warnings, failures and why it waits."""

from itertools import chain
from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from sqi.errors import BadRequestError, NotFoundError
from sqi.formatting import counted
from sqi.model.listing import PageRequest
from sqi.model.states import StepStatus
from sqi.model.task_ids import TaskKey
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.service import catalog, explanations, frames, jobs, outputs, previews, requeue
from sqi.server.web import flip_book
from sqi.server.web.forms import PostedForm
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

FRAMES_PER_PAGE = 200
OUTPUTS_SHOWN = 100

_STEPS_PER_PAGE = 25
_BY_INTEREST = (StepStatus.FAILED, StepStatus.RUNNING, StepStatus.READY)

Index = Annotated[int, Query(ge=0, le=api.LARGEST_INTEGER)]

router = page_router()


@router.get("/jobs/{job_id}")
async def show_job(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    job_id: str,
    step: Index | None = None,
    first: Index = 0,
) -> Response:
    job = await jobs.get_job(backend, job_id)
    if step is None:
        step = _most_telling_step(job)
    elif step >= len(job.steps):
        raise NotFoundError(
            f"this job has no step {step}; it has {counted(len(job.steps), 'step')}"
        )
    queues = await catalog.queues.all(backend)
    sheet = await frames.get_frame_page(backend, TaskKey(job.id, step, first), FRAMES_PER_PAGE)
    first_step = step - step % _STEPS_PER_PAGE
    return render(
        request,
        "job",
        job=job,
        queue_name=next((it.name for it in queues if it.id == job.queue_id), job.queue_id),
        step=job.steps[step],
        steps=job.steps[first_step : first_step + _STEPS_PER_PAGE],
        sheet=sheet,
        first=first,
        sheet_size=FRAMES_PER_PAGE,
        why=await explanations.explain_one_step(backend, job.id, step),
        causes=await frames.list_causes(backend, job.id),
        pictures=await previews.list_previews(
            backend, job.id, step, range(first, first + FRAMES_PER_PAGE), FRAMES_PER_PAGE
        ),
        outputs=await outputs.list_outputs(backend, job.id, PageRequest(limit=OUTPUTS_SHOWN)),
        flip_book_size=flip_book.MAX_PICTURES,
    )


def _most_telling_step(job: api.JobDetail) -> int:
    # Of a job that has ended, the largest step is the likeliest to have the pictures.
    largest = max(job.steps, key=lambda it: it.task_counts.total)
    stuck = (it for it in job.steps if it.task_counts.unschedulable)
    active = (it for status in _BY_INTEREST for it in job.steps if it.status == status)
    return next(
        chain(stuck, active), largest if job.status.is_terminal else job.steps[0]
    ).step_order


@router.post("/jobs/{job_id}/requeue")
async def render_again(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm, job_id: str
) -> Response:
    wanted = api.RequeueRequest(
        frames=form.text("frames") or None,
        step=form.text("step") or None,
        task_ids=form.texts("task"),
    )
    if not (wanted.frames or wanted.task_ids):
        raise BadRequestError("tick the frames first, or write their numbers")
    done = await requeue.requeue(backend, caller, job_id, wanted)
    if not done.retried:
        return notice(request, "Nothing was queued: those frames have not ended")
    return notice(request, f"{counted(done.retried, 'task')} queued again")


@router.get("/jobs/{job_id}/flip-book")
async def get_flip_book(
    backend: BackendDep, _user: CurrentUser, job_id: str, step: Index = 0, first: Index = 0
) -> Response:
    """Apart from the page, so that the refreshes of an ended job need not carry it."""
    await jobs.get_job(backend, job_id)  # an unknown job is an error, not an empty book
    most, tasks = flip_book.MAX_PICTURES, range(first, api.LARGEST_INTEGER)
    found = await previews.list_previews(backend, job_id, step, tasks, most + 1)
    book = {"sequences": flip_book.sequences_of(found[:most]), "is_cut": len(found) > most}
    return Response(msgspec.json.encode(book), media_type="application/json")


@router.get("/jobs/{job_id}/previews/{preview_id}")
async def get_preview(
    backend: BackendDep, _user: CurrentUser, job_id: str, preview_id: str
) -> Response:
    image = await previews.read_preview(backend, job_id, preview_id)
    return Response(
        image, headers={"Cache-Control": "private, max-age=86400"}, media_type="image/jpeg"
    )
