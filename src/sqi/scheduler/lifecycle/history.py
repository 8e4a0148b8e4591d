"""Writing history. An entry is committed with the change that it tells of."""

from collections import defaultdict
from collections.abc import Iterable

from sqi.formatting import counted, frame_noun, some_of
from sqi.model import catalog
from sqi.model.frames.frames import spell_frames_of
from sqi.model.history import HistoryEntry, SubjectKind, shortened
from sqi.model.ranges import IndexSet
from sqi.model.record_changes import full_name
from sqi.model.states import JobStatus
from sqi.scheduler.effects import AddHistory
from sqi.scheduler.entities import Attempt, Job, Step, Worker
from sqi.scheduler.state import SchedulerState

_KINDS: dict[type[catalog.Record], SubjectKind] = {
    catalog.FarmRecord: SubjectKind.FARM,
    catalog.Queue: SubjectKind.QUEUE,
    catalog.UsagePool: SubjectKind.POOL,
    catalog.StorageLocation: SubjectKind.STORAGE_LOCATION,
    catalog.ComputeLocation: SubjectKind.COMPUTE_LOCATION,
    catalog.Product: SubjectKind.PRODUCT,
}


def record_job(
    state: SchedulerState,
    job: Job,
    action: str,
    now: float,
    detail: str = "",
    *,
    by_farm: bool = False,
) -> None:
    """The actor is whoever sent the event, unless the farm itself has drawn this consequence."""
    _record(state, (SubjectKind.JOB, job.id, job.name), action, now, detail, by_farm=by_farm)


def record_worker(
    state: SchedulerState,
    worker: Worker,
    action: str,
    now: float,
    detail: str = "",
    *,
    by_farm: bool = False,
) -> None:
    subject = SubjectKind.WORKER, worker.id, worker.profile.name
    _record(state, subject, action, now, detail, by_farm=by_farm)


def record_setting(
    state: SchedulerState, record: catalog.Record, action: str, now: float, detail: str = ""
) -> None:
    subject = _KINDS[type(record)], record.id, full_name(state.catalog, record)
    _record(state, subject, action, now, detail, by_farm=False)


def record_attempts(
    state: SchedulerState, attempts: Iterable[Attempt], action: str, now: float, cause: str
) -> None:
    """One entry for each job whose tasks these are, however many it has among them."""
    by_job: dict[Job, dict[Step, list[range]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        step = attempt.step
        if not attempt.stopping and state.jobs.get(step.job.id) is step.job:
            by_job[step.job][step].append(attempt.task_indices)
    for job, by_step in by_job.items():
        work = [describe_tasks(step, IndexSet(runs)) for step, runs in by_step.items()]
        record_job(state, job, action, now, f"{some_of(work)}: {cause}", by_farm=True)


def record_ends(state: SchedulerState, now: float) -> None:
    """Of the jobs that have ended in this batch, but for those that somebody has just canceled."""
    if not state.job_ends:
        return
    entries = (it.entry for it in state.effects if type(it) is AddHistory)
    told_ids = {it.subject_id for it in entries if it.action in ("canceled", "deleted")}
    for job, end in state.job_ends.items():
        if job.cancel_reason:
            detail = job.cancel_reason
        elif end.status is JobStatus.CANCELED and job.id in told_ids:
            continue
        else:
            counts = {"failed": end.failed_count, "canceled": end.canceled_count}
            detail = ", ".join(counted(it, f"{how} task") for how, it in counts.items() if it)
        record_job(state, job, end.status.value, now, detail, by_farm=True)


def describe_tasks(step: Step, tasks: IndexSet) -> str:
    if step.space and (frames := spell_frames_of(step.space, tasks)):
        return f"{frame_noun(frames)} {frames} of {step.name}"
    return f"{counted(len(tasks), 'task')} of {step.name}"


def _record(
    state: SchedulerState,
    subject: tuple[SubjectKind, str, str],
    action: str,
    now: float,
    detail: str,
    *,
    by_farm: bool,
) -> None:
    kind, subject_id, name = subject
    entry = HistoryEntry(
        at=now,
        actor=None if by_farm else state.actor,
        subject_kind=kind,
        subject_id=subject_id,
        subject_name=name,
        action=action,
        detail=shortened(detail),
    )
    state.effects.append(AddHistory(entry))
