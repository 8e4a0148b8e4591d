"""Workers by application and version, and one worker in full."""

from fastapi import Depends, Request, Response

from sqi.errors import BadRequestError
from sqi.model.listing import PageRequest
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import jobs, summaries, workers
from sqi.server.service.paging import page_of, slice_page
from sqi.server.web.forms import PostedForm
from sqi.server.web.jobs import ROWS_PER_PAGE, PageNumber
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, allowed_to

_MOST_COLUMNS = 40

router = page_router()


@router.get("/workers")
async def show_workers(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    q: str = "",
    application: str = "",
    page: PageNumber = 1,
) -> Response:
    matrix, words = await summaries.get_matrix(backend), q.strip().lower()
    rows = matrix.rows
    if words or application:
        rows = [
            it for it in rows if words in it.name.lower() and application in ("", *it.applications)
        ]
    paging = PageRequest(limit=ROWS_PER_PAGE, offset=(page - 1) * ROWS_PER_PAGE)
    shown = page_of(list(slice_page(rows, paging)), len(rows), paging)
    return render(
        request,
        "workers",
        rows=shown,
        workers=await workers.view_workers(backend, [row.worker_id for row in shown.items]),
        applications=matrix.applications,
        columns=[
            it
            for at, it in enumerate(matrix.applications)
            if at < _MOST_COLUMNS or it == application
        ],
        has_any=bool(matrix.rows),
    )


@router.get("/workers/{worker_id}")
async def show_worker(
    request: Request, backend: BackendDep, _user: CurrentUser, worker_id: str
) -> Response:
    worker = await workers.get_worker(backend, worker_id)
    running_jobs = await jobs.view_jobs(
        backend, list({task.job_id for task in worker.current_tasks})
    )
    return render(
        request, "worker", worker=worker, job_names={it.id: it.name for it in running_jobs}
    )


@router.post("/workers/{worker_id}", dependencies=[Depends(allowed_to(Permission.MANAGE_WORKERS))])
async def change_worker(
    request: Request, backend: BackendDep, form: PostedForm, worker_id: str
) -> Response:
    match form.text("do"):
        case "disable" | "enable" as action:
            await workers.set_disabled(backend, worker_id, disabled=action == "disable")
            return notice(request, f"the worker is {action}d")
        case "release":
            await workers.release_worker(backend, worker_id)
            return notice(request, "the worker is released from quarantine")
    raise BadRequestError("choose disable, enable or release")
