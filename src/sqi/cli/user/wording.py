"""Ids, times, sizes and counts as people read them."""

from datetime import UTC, datetime

from sqi.formatting import counted, duration, rough_duration
from sqi.model.warning_wording import status_with_warnings, where_warned
from sqi.protocol.api import Job, JobDetail, JobWarning, Task, TaskCounts
from sqi.protocol.catalog import Farm, Queue

_SHORT_ID_CHARACTERS = 8


def short_id(identifier: str) -> str:
    """The start of an id. A task's id keeps its step and index."""
    head, dot, rest = identifier.partition(".")
    return head[:_SHORT_ID_CHARACTERS] + dot + rest


def title(subject: Job | Task) -> str:
    return f"{short_id(subject.id)} ({subject.name})"


def queue_name(queue: Queue, farm: Farm) -> str:
    """The name that commands accept: FARM/NAME, or NAME in the default farm."""
    return queue.name if farm.id == "default" else f"{farm.name}/{queue.name}"


def since(moment: datetime, until: datetime | None = None) -> str:
    return duration(((until or datetime.now(UTC)) - moment).total_seconds(), compact=True)


def span(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds, compact=True)


def ago(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return f"{rough_duration((datetime.now(UTC) - moment).total_seconds(), compact=True)} ago"


def local_time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def run_time(job: Job) -> str | None:
    if job.run_seconds is not None:
        return duration(job.run_seconds, compact=True)
    # An older server does not give that.
    return None if job.started_at is None else since(job.started_at, job.completed_at)


def percent(value: float | None) -> str | None:
    # Rounded down, since 100% must mean done.
    return None if value is None else f"{int(value)}%"


def percent_done(job: Job) -> float:
    """The server counts every ended task, which would show a failed job as 100% done."""
    counts = job.task_counts
    given_up = 100 * (counts.failed + counts.canceled) / max(counts.total, 1)
    return max(0.0, round(job.progress_percent - given_up, 6))


def gibibytes(mebibytes: int) -> str | None:
    return f"{round(mebibytes / 1024, 1):g} GiB" if mebibytes else None


def tasks_done(counts: TaskCounts) -> str:
    return f"{counts.succeeded:,}/{counts.total:,}"


def task_summary(counts: TaskCounts) -> str:
    others = {
        "running": counts.running + counts.assigned,
        "failed": counts.failed,
        "canceled": counts.canceled,
    }
    parts = [f"{number:,} {state}" for state, number in others.items() if number]
    skipped = f" ({counts.skipped:,} skipped)" if counts.skipped else ""
    return ", ".join([f"{tasks_done(counts)} done{skipped}", *parts])


def failure_cause(job: JobDetail) -> str | None:
    if not (job.failure_summary and job.failure_summary.dominant_reason):
        return None
    others = job.failure_summary.distinct_reasons - 1
    more = f" (and {counted(others, 'other cause')})" if others > 0 else ""
    return f"{job.failure_summary.dominant_reason}{more}"


def warning_line(warning: JobWarning) -> str:
    where = where_warned(warning.frames, warning.count)
    return f"[{warning.kind}] {warning.message}" + (f" ({where})" if where else "")


def status_text(status: str, counts: TaskCounts) -> str:
    """The status, or "no worker fits" if nothing runs and no ready task can."""
    is_stuck = counts.unschedulable and counts.unschedulable == counts.ready
    is_active = counts.running or counts.assigned
    if is_stuck and not is_active and status in ("pending", "ready", "running"):
        return "no worker fits"
    return status


def job_status(job: Job, status: str) -> str:
    """The status, and what else in the job wants a look."""
    parts = [status_with_warnings(status, len(job.warnings))]
    if job.awaits_approval:
        parts.append("awaits approval")
    if job.slow_task_count:
        parts.append(f"{job.slow_task_count:,} slow")
    return ", ".join(parts)


def task_status(task: Task) -> str:
    if task.is_skipped:
        return "skipped"
    return f"{task.status}, slow" if task.is_slow else task.status
