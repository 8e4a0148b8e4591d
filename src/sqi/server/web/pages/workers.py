"""Workers by application and version, and one worker in full."""

from fastapi import Depends, Request, Response

from sqi.errors import BadRequestError
from sqi.formatting import counted
from sqi.model.history import SubjectKind
from sqi.model.lending.schedule import split_entries
from sqi.model.lending.terms import describe_terms
from sqi.model.listing import PageRequest
from sqi.model.profile_changes import KEPT_CHANGES
from sqi.model.states import WorkerStatus
from sqi.model.worker_condition import WorkerCondition, condition_of
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service import history, jobs, summaries, workers
from sqi.server.service.paging import page_of, slice_page
from sqi.server.service.worker_lookup import find_worker_id
from sqi.server.web.durations import read_duration
from sqi.server.web.field_errors import validated
from sqi.server.web.forms import PostedForm
from sqi.server.web.pages.job import LATEST_HISTORY
from sqi.server.web.pages.jobs import ROWS_PER_PAGE, PageNumber
from sqi.server.web.rendering import notice, page_router, render
from sqi.server.web.users import CurrentUser, allowed_to

_MOST_COLUMNS = 40
_MOST_CHOICES = 200
_CONDITIONS_BY_CHOICE = {it.value: {it} for it in WorkerCondition} | {
    "in trouble": {WorkerCondition.UNHEALTHY, WorkerCondition.QUARANTINED}
}

router = page_router()


@router.get("/workers")
async def show_workers(
    request: Request,
    backend: BackendDep,
    _user: CurrentUser,
    q: str = "",
    status: str = "",
    application: str = "",
    page: PageNumber = 1,
) -> Response:
    matrix, words = await summaries.get_matrix(backend), q.strip().lower()
    rows = matrix.rows
    if words:
        rows = [it for it in rows if words in it.name.lower() or _is_short_id(words, it.worker_id)]
    if status:
        rows = [it for it in rows if it.condition in _CONDITIONS_BY_CHOICE.get(status, ())]
    if application:
        rows = [it for it in rows if application in it.applications]
    paging = PageRequest(limit=ROWS_PER_PAGE, offset=(page - 1) * ROWS_PER_PAGE)
    shown = page_of(list(slice_page(rows, paging)), len(rows), paging)
    return render(
        request,
        "workers",
        rows=shown,
        workers=await workers.view_workers(backend, [row.worker_id for row in shown.items]),
        condition_of=condition_of,
        statuses=list(_CONDITIONS_BY_CHOICE),
        application_count=len(matrix.applications),
        choices=_first(matrix.applications, _MOST_CHOICES, application),
        columns=_first(matrix.applications, _MOST_COLUMNS, application),
        has_any=bool(matrix.rows),
    )


def _is_short_id(words: str, worker_id: str) -> bool:
    """Fewer characters are more likely part of a name, such as `07`."""
    return len(words) >= 6 and worker_id.startswith(words)


def _first(names: list[str], most: int, chosen: str) -> list[str]:
    return [it for at, it in enumerate(names) if at < most or it == chosen]


@router.get("/workers/{worker_id}")
async def show_worker(
    request: Request, backend: BackendDep, user: CurrentUser, worker_id: str
) -> Response:
    worker = await workers.get_worker(backend, await find_worker_id(backend, worker_id))
    running_jobs = await jobs.view_jobs(
        backend, list({task.job_id for task in worker.current_tasks})
    )
    return render(
        request,
        "worker",
        worker=worker,
        condition=condition_of(worker),
        job_names={it.id: it.name for it in running_jobs},
        kept_changes=KEPT_CHANGES,
        terms=worker.lending and describe_terms(worker.lending),
        history=await history.list_history(
            backend,
            user.principal,
            LATEST_HISTORY,
            subject_kind=SubjectKind.WORKER,
            subject_id=worker.id,
        ),
    )


@router.post("/workers/{worker_id}", dependencies=[Depends(allowed_to(Permission.MANAGE_WORKERS))])
async def change_worker(
    request: Request, backend: BackendDep, form: PostedForm, worker_id: str
) -> Response:
    worker = await workers.get_worker(backend, await find_worker_id(backend, worker_id))
    subject, is_disabled = f"worker {worker.name}", worker.status == WorkerStatus.DISABLED
    match form.text("do"):
        case "disable" if is_disabled:
            return notice(request, f"{subject} was disabled already", tone="neutral")
        case "disable":
            await workers.set_disabled(backend, worker.id, disabled=True)
            count = worker.running_task_count
            rest = f"; it finishes the {counted(count, 'task')} that it runs" if count else ""
            return notice(request, f"{subject} is disabled{rest}")
        case "enable" if not is_disabled:
            return notice(request, f"{subject} was not disabled", tone="neutral")
        case "enable":
            await workers.set_disabled(backend, worker.id, disabled=False)
            return await _tell_of_return(request, backend, worker.id, f"{subject} is enabled")
        case "evict":
            await workers.evict_worker(backend, worker.id)
            count = worker.running_task_count
            rest = f", and hands back {counted(count, 'task')}" if count else ""
            return notice(request, f"{subject} is disabled{rest}")
        case "release" if not worker.quarantines:
            return notice(request, f"{subject} was not in quarantine", tone="neutral")
        case "release":
            await workers.release_worker(backend, worker.id)
            done = f"{subject} is released from quarantine"
            return await _tell_of_return(request, backend, worker.id, done)
    raise BadRequestError("choose disable, enable, evict or release")


@router.post(
    "/workers/{worker_id}/lending", dependencies=[Depends(allowed_to(Permission.MANAGE_SETTINGS))]
)
async def lend_worker(
    request: Request, backend: BackendDep, form: PostedForm, worker_id: str
) -> Response:
    if not form.texts("schedule"):  # or a broken form would take all the terms away
        raise BadRequestError("the form has no field for the hours; reload the page")
    hours, on_return = form.text("schedule").strip(), form.text("on_return")
    try:
        entries = [] if hours.lower() == "none" else list(split_entries(hours))
    except ValueError as error:
        raise BadRequestError(f"schedule: {error}") from None
    values = {
        "schedule": entries if hours else None,
        "idle_after_seconds": read_duration("idle_after_seconds", form.text("idle_after_seconds")),
        "on_return": on_return or None,
    }
    worker_id = await find_worker_id(backend, worker_id)
    worker = await workers.set_lending(backend, worker_id, validated(api.Lending, values))
    terms = describe_terms(worker.lending) if worker.lending else "at any time"
    return notice(request, f"worker {worker.name} renders: {terms}")


async def _tell_of_return(
    request: Request, backend: BackendDep, worker_id: str, done: str
) -> Response:
    """Say so if something else still keeps work from it."""
    condition = condition_of(await workers.get_worker(backend, worker_id))
    if condition == WorkerCondition.ONLINE:
        return notice(request, done)
    return notice(request, f"{done}, but it is {condition}", tone="warning")
