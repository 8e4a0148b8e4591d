"""One job: its steps, frames, pictures, outputs, warnings, failures and why it waits."""

from itertools import chain
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Request, Response

from sqi.errors import BadRequestError, InputError, NotFoundError
from sqi.formatting import counted
from sqi.model.history import SubjectKind
from sqi.model.listing import PageRequest
from sqi.model.states import StepStatus, TaskStatus
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.service import explanations, history, jobs, scouting, tasks
from sqi.server.service.results import causes, frames, outputs, previews
from sqi.server.service.steering import requeue
from sqi.server.web.charts import charts_of
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import PostedForm
from sqi.server.web.pages import flip_book, stored_files
from sqi.server.web.pages.jobs import ROWS_PER_PAGE, PageNumber, queue_names
from sqi.server.web.pages.requeueing import ask_to_requeue, requeue_and_tell
from sqi.server.web.pages.short_ids import redirect_if_short
from sqi.server.web.pages.skipping import skip_or_ask
from sqi.server.web.rendering import page_router, render
from sqi.server.web.users import CurrentUser, JobWriter

OUTPUTS_SHOWN = 100
LATEST_HISTORY = PageRequest(limit=10, descending=True)

_FRAMES_PER_PAGE = 200
_STEPS_PER_PAGE = 25
_PICTURES_SHOWN = 200
_PREREQUISITES_SHOWN = 10
_BY_INTEREST = (StepStatus.FAILED, StepStatus.RUNNING, StepStatus.READY)

Index = Annotated[int, Query(ge=0, le=api.LARGEST_INTEGER)]

router = page_router()


@router.get("/jobs/{job_id}")
async def show_job(
    request: Request,
    backend: BackendDep,
    user: CurrentUser,
    job_id: str,
    step: Index | None = None,
    first: Index | None = None,
) -> Response:
    if redirect := await redirect_if_short(request, backend, job_id):
        return redirect
    job = await jobs.get_job(backend, job_id)
    if step is None:
        step = _most_telling_step(job)
    elif step >= len(job.steps):
        raise NotFoundError(
            f"this job has no step {step}; it has {counted(len(job.steps), 'step')}"
        )
    entries = (it[:_PREREQUISITES_SHOWN] for it in (job.depends_on, job.depends_on_frames))
    prerequisite_ids = list({it.partition(" ")[0] for it in chain(*entries)})
    names = {it.id: it.name for it in await jobs.view_jobs(backend, prerequisite_ids)}
    sheet = await frames.get_frame_page(backend, job.id, step, first, _FRAMES_PER_PAGE)
    first_step = step - step % _STEPS_PER_PAGE
    announced = await outputs.list_outputs(backend, job.id, PageRequest(limit=OUTPUTS_SHOWN))
    return render(
        request,
        "job",
        job=job,
        queue_name=(await queue_names(backend)).get(job.queue_id),
        prerequisites=names,
        most_prerequisites=_PREREQUISITES_SHOWN,
        step=job.steps[step],
        steps=job.steps[first_step : first_step + _STEPS_PER_PAGE],
        sheet=sheet,
        charts=charts_of(sheet.frames),
        changed_since_scouts=await scouting.changed_since_scouts(backend, job),
        why=await explanations.explain_one_step(backend, job.id, step),
        causes=await causes.list_causes(backend, job.id),
        failures_read=causes.FAILURES_READ,
        pictures=await previews.list_previews(
            backend, job.id, step, sheet.indices, _PICTURES_SHOWN + 1
        ),
        most_pictures=_PICTURES_SHOWN,
        outputs=announced,
        stored=await stored_files.stored_outputs(backend, job, announced),
        transferring=await stored_files.transferring_tasks(backend, job),
        flip_book_size=flip_book.MAX_PICTURES,
        history=await history.list_history(
            backend, user.principal, LATEST_HISTORY, subject_kind=SubjectKind.JOB, subject_id=job.id
        ),
    )


def _most_telling_step(job: api.JobDetail) -> int:
    # Of a job that has ended, the largest step is the likeliest to have the pictures.
    largest = max(job.steps, key=lambda it: it.task_counts.total)
    stuck = (it for it in job.steps if it.task_counts.unschedulable)
    active = (it for status in _BY_INTEREST for it in job.steps if it.status == status)
    return next(
        chain(stuck, active), largest if job.status.is_terminal else job.steps[0]
    ).step_order


@router.get("/jobs/{job_id}/tasks")
async def show_tasks_by_duration(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    job_id: str,
    status: TaskStatus | Literal[""] = "",
    order: Literal["asc", "desc"] = "desc",
    page: PageNumber = 1,
) -> Response:
    if redirect := await redirect_if_short(request, backend, job_id):
        return redirect
    offset = (page - 1) * ROWS_PER_PAGE
    paging = PageRequest(
        limit=ROWS_PER_PAGE, offset=offset, sort_by="duration", descending=order == "desc"
    )
    return render(
        request,
        "tasks",
        job=await jobs.get_job(backend, job_id),
        tasks=await tasks.list_tasks(backend, job_id, status or None, paging),
        statuses=list(TaskStatus),
        order=order,
    )


@router.post("/jobs/{job_id}/requeue")
async def render_again_or_skip(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm, job_id: str
) -> Response:
    wanted = api.RequeueRequest(
        frames=form.text("frames") or None,
        step=form.text("step") or None,
        task_ids=form.texts("task"),
    )
    if not (wanted.frames or wanted.task_ids):
        raise FieldError({"frames": "tick the frames first, or write their numbers"})
    try:
        if form.text("do") == "skip":
            await jobs.authorize_change(backend, caller, job_id)
            step = _named_step(await jobs.get_job(backend, job_id), wanted.step)
            return await skip_or_ask(request, backend, caller, form, job_id, step, wanted.task_ids)
        if form.is_unconfirmed:
            preview = await requeue.preview_requeue(backend, caller, job_id, wanted)
            if preview.task_count:
                return ask_to_requeue(request, preview)
        return await requeue_and_tell(request, backend, caller, job_id, wanted)
    except InputError as error:
        place, _, advice = str(error).partition(": ")
        if place != "frames":
            raise
        raise FieldError({"frames": advice}) from None


def _named_step(job: api.JobDetail, name: str | None) -> api.Step:
    found = [it for it in job.steps if name in (None, it.name)]
    if len(found) != 1:
        raise BadRequestError("name the one step of this job whose frames are to be skipped")
    return found[0]


@router.get("/jobs/{job_id}/flip-book")
async def get_flip_book(
    backend: BackendDep, _user: CurrentUser, job_id: str, step: Index = 0, first: Index = 0
) -> Response:
    """Apart from the page, so that the refreshes of an ended job need not carry it."""
    await jobs.get_job(backend, job_id)  # an unknown job is an error, not an empty book
    most, indices = flip_book.MAX_PICTURES, range(first, api.LARGEST_INTEGER)
    found = await previews.list_previews(backend, job_id, step, indices, most + 1)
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
