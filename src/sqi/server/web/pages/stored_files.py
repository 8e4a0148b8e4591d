"""An uploaded job's outputs. Tickets expire, so a page links here and each click gets a new one."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from fastapi import Path, Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import ConflictError, NotFoundError
from sqi.formatting import counted, file_size
from sqi.model.listing import PageRequest
from sqi.model.states import TaskStatus
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.protocol.files import StoredFile
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.service import jobs, tasks
from sqi.server.service.files import downloads
from sqi.server.web.forms import PostedForm
from sqi.server.web.rendering import page_router, question
from sqi.server.web.users import CurrentUser, JobWriter

_RUNNING_READ = PageRequest(limit=50)

router = page_router()


@dataclass(kw_only=True)
class OutputRow(api.Output):
    file_id: int | None = None  # None for one that is not in the file store


@dataclass(frozen=True)
class StoredOutputs:
    count: int
    size_bytes: int
    rows: list[OutputRow]


async def stored_outputs(
    backend: BackendDep, job: api.JobDetail, announced: api.Page[api.Output]
) -> StoredOutputs | None:
    """A task may store files that it does not announce, and announce some on shared storage."""
    if not job.upload:
        return None
    count, size_bytes = await downloads.sum_files(backend, job.id)
    if not count:
        return None
    files = (await downloads.list_files(backend, job.id, 0, announced.limit)).items
    by_path = {it.path: it for it in announced.items}
    rows = [_row(job, it, by_path.pop(it.path, None)) for it in files]
    if count <= len(files):
        rows += [OutputRow(**vars(it)) for it in by_path.values()]
    rows.sort(key=lambda it: (parse_task_id(it.task_id), it.frame or 0, it.path))
    return StoredOutputs(count, size_bytes, rows)


def _row(job: api.JobDetail, file: StoredFile, announced: api.Output | None) -> OutputRow:
    return OutputRow(
        file_id=file.id,
        task_id=file.task_id,
        step=job.steps[parse_task_id(file.task_id).step_order].name,
        frame=announced.frame if announced else None,
        path=file.path,
        size_bytes=file.size_bytes,
    )


async def transferring_tasks(backend: BackendDep, job: api.Job) -> list[api.Task]:
    if not (job.upload and job.task_counts.running):
        return []
    running = await tasks.list_tasks(backend, job.id, TaskStatus.RUNNING, _RUNNING_READ)
    return [it for it in running.items if it.is_transferring]


@router.get("/jobs/{job_id}/files.zip")
async def download_all(backend: BackendDep, _user: CurrentUser, job_id: str) -> Response:
    return RedirectResponse(await downloads.zip_link(backend, job_id), HTTPStatus.SEE_OTHER)


@router.get("/jobs/{job_id}/files/{file_id}")
async def download_file(
    backend: BackendDep,
    _user: CurrentUser,
    job_id: str,
    file_id: Annotated[int, Path(ge=0, le=LARGEST_CURSOR)],
) -> Response:
    await jobs.get_job(backend, job_id)  # a deleted job has not been rendered again
    link = await downloads.file_link(backend, job_id, file_id)
    return RedirectResponse(link, HTTPStatus.SEE_OTHER)


@router.get("/tasks/{task_id}/picture")
async def download_picture(
    backend: BackendDep, _user: CurrentUser, task_id: str, name: str = ""
) -> Response:
    """The file that a preview was made from. A preview's name is the end of its path."""
    key = parse_task_id((await tasks.get_task(backend, task_id)).id)
    after = 0
    while files := (await downloads.list_files(backend, key.job_id, after, 1000, key)).items:
        for file in files:
            if file.path.replace("\\", "/").endswith(f"/{name}"):
                link = await downloads.file_link(backend, key.job_id, file.id)
                return RedirectResponse(link, HTTPStatus.SEE_OTHER)
        after = files[-1].id
    raise NotFoundError(
        f"the file store has no {name[:300]!r} of this task: it stores only outputs, and only "
        "once the task has ended. The task's page lists what there is"
    )


@router.post("/jobs/{job_id}/delete")
async def delete(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm, job_id: str
) -> Response:
    await jobs.authorize_change(backend, caller, job_id)
    job = await jobs.get_job(backend, job_id)
    if not job.upload:
        raise ConflictError(
            "the page deletes only uploaded jobs, which take room in the file store"
        )
    if not job.status.is_terminal:
        raise ConflictError("the job has not ended; cancel it first")
    if form.is_unconfirmed:
        count, size_bytes = await downloads.sum_files(backend, job_id)
        details = ["Its logs and pictures go, and the uploaded files that no other job uses."]
        if count:
            lost = f"{counted(count, 'file')}, {file_size(size_bytes)}"
            details.insert(0, f"Its stored outputs go too: {lost}. Download what you need first.")
            details.insert(1, "A job that depends on this one can no longer get them as inputs.")
        return question(request, f"delete {job.name}?", verb="Delete the job", details=details)
    await jobs.delete_job(backend, caller, job_id)
    return RedirectResponse("/jobs", HTTPStatus.SEE_OTHER)
