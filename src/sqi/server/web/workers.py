"""Workers by application and version, and one worker in full."""

from fastapi import Request, Response

from sqi.errors import BadRequestError
from sqi.scheduler import events
from sqi.server.http.requests import BackendDep
from sqi.server.service import jobs, summaries, workers
from sqi.server.service.views import cut, page_of
from sqi.server.web.jobs import ROWS_PER_PAGE, PageNumber
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, PostedForm
from sqi.store.queries import PageRequest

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
    window = PageRequest(limit=ROWS_PER_PAGE, offset=(page - 1) * ROWS_PER_PAGE)
    shown = page_of(list(cut(rows, window)), len(rows), window)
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
    served = await jobs.view_jobs(backend, list({task.job_id for task in worker.current_tasks}))
    return render(request, "worker", worker=worker, job_names={it.id: it.name for it in served})


@router.post("/workers/{worker_id}")
async def change_worker(
    request: Request, backend: BackendDep, user: CurrentUser, form: PostedForm, worker_id: str
) -> Response:
    user.require("workers.manage")
    match form.text("do"):
        case "disable" | "enable" as action:
            switch = events.WorkerSwitched(worker_id, disabled=action == "disable")
            await workers.change_worker(backend, switch)
            return notice(request, f"the worker is {action}d")
        case "release":
            await workers.change_worker(backend, events.WorkerReleased(worker_id))
            return notice(request, "the worker is released from quarantine")
    raise BadRequestError("choose disable, enable or release")
