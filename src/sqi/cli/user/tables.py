"""Jobs and tasks as tables."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from sqi.cli.common.terminal import Column, format_table, note, print_table
from sqi.cli.user import wording
from sqi.formatting import counted
from sqi.model.states import TaskStatus
from sqi.protocol.api import Job, Task

if TYPE_CHECKING:
    from sqi.client import Client

Item = TypeVar("Item")


def up_to(limit: int, listing: Iterable[Item], noun: str) -> list[Item]:
    items = list(listing)
    if limit and len(items) > limit:
        note(f"Showing {counted(limit, noun)}. There are more: --limit 0 shows all.")
        del items[limit:]
    return items


def job_table(jobs: Iterable[Job], width: int | None) -> list[str]:
    columns = [
        Column("ID"),
        Column("NAME", shrinks=True),
        Column("STATUS"),
        Column("DONE", right=True),
        Column("FAILED", right=True),
        Column("LEFT", right=True),
        Column("SKIPPED", right=True, optional=True),
        Column("SUBMITTED", right=True, optional=True),
        Column("TIME", right=True, optional=True),
        Column("PRIORITY", right=True, optional=True),
        Column("OWNER", shrinks=True, optional=True),
        Column("PROJECT", shrinks=True, optional=True),
        Column("WAITING", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(job.id),
            job.name,
            wording.job_status(job, wording.status_text(job.status, job.task_counts)),
            wording.tasks_done(job.task_counts),
            job.task_counts.failed or None,
            wording.span(job.seconds_left),
            job.task_counts.skipped or None,
            wording.ago(job.created_at),
            wording.run_time(job),
            job.priority,
            job.owner,
            job.project,
            job.waiting_reason,
        )
        for job in jobs
    ]
    return format_table(columns, rows, width)


def print_tasks(client: "Client", tasks: list[Task]) -> None:
    has_workers = any(task.assigned_worker_id for task in tasks)
    names = {worker.id: worker.name for worker in client.workers()} if has_workers else {}
    columns = [
        Column("ID"),
        Column("TASK", shrinks=True),
        Column("STATUS"),
        Column("DURATION", right=True),
        Column("PROGRESS", right=True, optional=True),
        Column("WORKER", shrinks=True, optional=True),
        Column("FAILURES", right=True, optional=True),
        Column("MESSAGE", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(task.id),
            task.name,
            wording.task_status(task),
            wording.span(task.duration_seconds),
            wording.percent(task.progress_percent) if task.status is TaskStatus.RUNNING else None,
            names.get(task.assigned_worker_id or "", task.assigned_worker_id),
            task.failed_attempts or None,
            task.status_message or task.failure_reason,
        )
        for task in tasks
    ]
    print_table(columns, rows)
