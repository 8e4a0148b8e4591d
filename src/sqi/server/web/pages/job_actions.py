"""What can be done to several jobs at once: the ticked ones, or all that match a filter."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Request, Response

from sqi.errors import BadRequestError, ConflictError, ForbiddenError, NotFoundError
from sqi.formatting import counted, some_of
from sqi.model.job_options import JobPatch
from sqi.model.states import JobStatus
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.security.principal import Principal
from sqi.server.service import jobs
from sqi.server.service.steering.cancel_preview import CanceledJob, preview_cancel
from sqi.server.service.steering.editing import edit_job
from sqi.server.service.steering.job_selection import select_jobs
from sqi.server.web.forms import Form, PostedForm
from sqi.server.web.pages.jobs import job_filter
from sqi.server.web.rendering import notice, page_router, question
from sqi.server.web.users import JobWriter

MAX_MATCHING_JOBS = 1000

_UNENDED = tuple(it for it in JobStatus if not it.is_terminal)


@dataclass(frozen=True)
class _Change:
    apply: Callable[[BackendDep, Principal, str], Awaitable[bool]]  # whether it changed the job
    command: str  # with {} for the jobs
    past_tense: str
    why_not_one: str = "already was"
    why_not_several: str = "already were"
    # Of all jobs that match a filter, it takes those that pass both of these.
    statuses: Sequence[JobStatus] = _UNENDED
    would_change: Callable[[api.Job], bool] = lambda _job: True


router = page_router()


@router.post("/jobs")
async def change_jobs(
    request: Request, backend: BackendDep, caller: JobWriter, form: PostedForm
) -> Response:
    takes_matching = bool(form.text("matching")) and not form.text("matched")
    job_ids = list(dict.fromkeys(form.text("matched").split() or form.texts("job")))
    if not (job_ids or takes_matching):
        raise BadRequestError("tick the jobs first")
    if len(job_ids) > MAX_MATCHING_JOBS:
        raise _too_many(len(job_ids))
    change, left_alone = _chosen_change(form), []
    if takes_matching:
        matched, total = await _find_matching(backend, caller, form, change)
        if not matched:
            text = f"no job {change.past_tense}: this would change none that matches"
            return notice(request, text, tone="neutral")
        job_ids = [job.id for job in matched]
        if rest := total - len(matched):
            why = "" if caller.steers else ", or not yours"
            left_alone = [f"Left alone: {counted(rest, 'job')} that this cannot change{why}."]
    canceled = await preview_cancel(backend, caller, job_ids) if form.text("do") == "cancel" else []
    if form.is_unconfirmed and (canceled or takes_matching):
        # A job that comes to match while the question is open is not touched.
        pinned = {"matched": " ".join(job_ids)} if takes_matching else None
        message, verb, details = _about_canceling(canceled) if canceled else _about(change, matched)
        return question(request, message, verb=verb, details=left_alone + details, pinned=pinned)
    return await _apply(request, backend, caller, change, job_ids, canceled)


async def _find_matching(
    backend: BackendDep, caller: Principal, form: Form, change: _Change
) -> tuple[list[api.Job], int]:
    """Those that the change is for, and how many match in all."""
    texts = {name: form.text(f"filter.{name}") for name in ("q", "status", "owner", "project")}
    wanted = await job_filter(backend, queue=form.text("filter.queue"), **texts)
    owner = None if caller.steers else caller.name
    job_ids, total = await select_jobs(backend, wanted, change.statuses, owner)
    if len(job_ids) > MAX_MATCHING_JOBS:
        raise _too_many(len(job_ids))
    found = await jobs.view_jobs(backend, job_ids)
    return [it for it in found if owner in (None, it.owner) and change.would_change(it)], total


def _too_many(count: int) -> BadRequestError:
    return BadRequestError(
        f"that is {count:,} jobs, and the page takes {MAX_MATCHING_JOBS:,} at a time; "
        "narrow the filter"
    )


async def _apply(
    request: Request,
    backend: BackendDep,
    caller: Principal,
    change: _Change,
    job_ids: list[str],
    canceled: list[CanceledJob],
) -> Response:
    canceled_ids = {job.id for job in canceled}  # some may end with an earlier one of them
    done_count, refusals = 0, {}
    for job_id in job_ids:
        try:
            done_count += await change.apply(backend, caller, job_id) or job_id in canceled_ids
        except (ConflictError, ForbiddenError, NotFoundError) as refusal:
            refusals[job_id] = refusal
    names = {job.id: job.name for job in await jobs.view_jobs(backend, list(refusals))}
    reasons = [_name_job(str(it), key, names.get(key)) for key, it in refusals.items()]
    if len(refusals) == len(job_ids):
        raise type(refusals[job_ids[0]])(some_of(reasons))
    parts = [f"{counted(done_count, 'job') if done_count else 'no job'} {change.past_tense}"]
    if dependent_count := sum(job.prerequisite is not None for job in canceled):
        parts[0] += f", and with that {counted(dependent_count, 'dependent job')}"
    if same_count := len(job_ids) - done_count - len(refusals):
        why_not = change.why_not_one if same_count == 1 else change.why_not_several
        parts.append(f"{same_count:,} {why_not}")
    if refusals:
        parts.append(f"{len(refusals):,} could not be")
        return notice(request, "; ".join(parts), tone="warning", details=reasons)
    return notice(request, "; ".join(parts), tone="done" if done_count else "neutral")


def _name_job(refusal: str, job_id: str, name: str | None) -> str:
    if name is None:
        return f"job {job_id[:8]} has been deleted, or never was"
    return refusal.replace(job_id, name) if job_id in refusal else f"job {name}: {refusal}"


def _about(change: _Change, matched: list[api.Job]) -> tuple[str, str, list[str]]:
    command = change.command.format(counted(len(matched), "job"))
    details = [
        f"{job.name}: {job.status}{', waiting for approval' * job.awaits_approval}"
        for job in sorted(matched, key=lambda job: not job.awaits_approval)
    ]
    return f"{command}?", command, details


def _about_canceling(canceled: list[CanceledJob]) -> tuple[str, str, list[str]]:
    what = counted(len(canceled), "job")
    running_count = sum(job.running_count for job in canceled)
    stopped = f" and stop {counted(running_count, 'running task')}" if running_count else ""
    details = [
        f"{job.name}: {counted(job.running_count, 'task')} running, {job.waiting_count:,} waiting"
        + (f"; it is canceled because it depends on {job.prerequisite}" if job.prerequisite else "")
        # Of a list that is cut, the work that would be lost must show.
        for job in sorted(canceled, key=lambda job: (not job.running_count, not job.prerequisite))
    ]
    return f"cancel {what}{stopped}?", f"Cancel {what}", details


def _chosen_change(form: Form) -> _Change:
    match form.text("do"):
        case "pause":
            unpaused = [it for it in _UNENDED if it != JobStatus.PAUSED]
            return _Change(_patching(paused=True), "Pause {}", "paused", statuses=unpaused)
        case "resume":
            why_not = "was not paused", "were not paused"
            resume = _patching(paused=False)
            return _Change(resume, "Resume {}", "resumed", *why_not, [JobStatus.PAUSED])
        case "approve":
            why_not = "did not wait for that", "did not wait for that"
            return _Change(_approve, "Approve {}", "approved", *why_not, [JobStatus.PAUSED])
        case "retry":
            why_not = "had no failed or canceled task", "had no failed or canceled task"
            statuses = [it for it in JobStatus if it != JobStatus.COMPLETED]
            return _Change(_retry, "Retry {}", "retried", *why_not, statuses, _has_work_to_retry)
        case "cancel":
            return _Change(jobs.cancel_job, "Cancel {}", "canceled")
        case "priority":
            priority = form.number("priority", least=1)
            return _Change(
                _patching(options={"priority": priority}),
                f"Set {{}} to priority {priority}",
                f"set to priority {priority}",
                would_change=lambda job: job.priority != priority,
            )
    raise BadRequestError("choose pause, resume, approve, priority, retry or cancel")


def _patching(**changes: Any) -> Callable[[BackendDep, Principal, str], Awaitable[bool]]:
    return partial(edit_job, patch=JobPatch(**changes))


async def _approve(backend: BackendDep, caller: Principal, job_id: str) -> bool:
    """A page that is out of date must not end somebody's later pause."""
    await jobs.authorize_change(backend, caller, job_id)
    if not any(job.awaits_approval for job in await jobs.view_jobs(backend, [job_id])):
        return False
    return await edit_job(backend, caller, job_id, JobPatch(paused=False))


async def _retry(backend: BackendDep, caller: Principal, job_id: str) -> bool:
    return (await jobs.retry_job(backend, caller, job_id)).retried > 0


def _has_work_to_retry(job: api.Job) -> bool:
    return job.task_counts.failed + job.task_counts.canceled > 0
