"""`sqi jobs`, `sqi job` and `sqi tasks`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import click

from sqi.cli.common.options import connect, json_option, limit_option
from sqi.cli.common.terminal import (
    Column,
    note,
    print_fields,
    print_heading,
    print_json,
    print_table,
    say,
)
from sqi.cli.user import wording
from sqi.cli.user.explanations import print_waiting_steps
from sqi.errors import NotFoundError
from sqi.formatting import counted
from sqi.model.job_options import OPTIONS
from sqi.model.states import JobStatus, TaskStatus
from sqi.model.warning_wording import status_with_warnings
from sqi.protocol.api import JobDetail, Task

if TYPE_CHECKING:
    from sqi.client import Client

Item = TypeVar("Item")

_TASKS_IN_A_SUMMARY = 10


@click.command()
@click.option("--status", type=click.Choice([status.value for status in JobStatus]))
@click.option("--owner", metavar="NAME", help="Only this person's jobs. Case is ignored.")
@click.option("--project", metavar="NAME", help="Only this project's jobs. Case is ignored.")
@click.option("--queue", metavar="[FARM/]NAME", help="Only this queue's jobs.")
@click.option("--search", metavar="TEXT", help="Only jobs with this in their name.")
@limit_option
@json_option
def jobs(limit: int, as_json: bool, queue: str | None, **filters: str | None) -> None:
    """List jobs, newest first.

    \b
    Examples:
      sqi jobs
      sqi jobs --status failed --project moth
    """
    client = connect()
    filters["queue_id"] = None if queue is None else client.queues.find(queue).id
    found = _up_to(limit, client.jobs(**filters, limit=limit + 1 if limit else None), "job")
    if as_json:
        print_json(found)
    elif not found and any(filters.values()):
        note("No job matches. `sqi jobs` without options lists them all.")
    elif not found:
        note("No jobs yet. Send one with `sqi submit`; `sqi presets` lists ready-made ones.")
    else:
        columns = [
            Column("ID"),
            Column("NAME", shrinks=True),
            Column("STATUS"),
            Column("DONE", right=True),
            Column("FAILED", right=True),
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
                status_with_warnings(
                    wording.status_text(job.status, job.task_counts), len(job.warnings)
                ),
                wording.tasks_done(job.task_counts),
                job.task_counts.failed or None,
                wording.ago(job.created_at),
                wording.run_time(job),
                job.priority,
                job.owner,
                job.project,
                job.waiting_reason,
            )
            for job in found
        ]
        print_table(columns, rows)


@click.command()
@click.argument("job_id", metavar="JOB")
@json_option
def job(job_id: str, as_json: bool) -> None:
    """Show a job: what runs, what failed, its warnings and why it waits.

    \b
    Example:
      sqi job 3f9a
    """
    client = connect()
    found = client.find_job(job_id.partition(".")[0] or job_id)
    if as_json:
        print_json(found)
        return
    _print_overview(client, found)
    _print_steps(found)
    if found.warnings:
        print_heading("Warnings")
        for warning in found.warnings:
            say(wording.warning_line(warning))
    if not found.status.is_terminal:
        print_waiting_steps(client.why(found.id).steps, with_funnel=False)
    counts = found.task_counts
    for status, total in (("running", counts.running), ("failed", counts.failed)):
        some = total and list(client.tasks(found.id, status=status, limit=_TASKS_IN_A_SUMMARY))
        if some:
            print_heading(f"{status.capitalize()} tasks")
            _print_tasks(client, some)
            if total > _TASKS_IN_A_SUMMARY:
                command = f"sqi tasks {wording.short_id(found.id)} --status {status}"
                say(f"and {total - len(some):,} more: {command}")


@click.command()
@click.argument("job_id", metavar="JOB")
@click.option("--status", type=click.Choice([status.value for status in TaskStatus]))
@limit_option
@json_option
def tasks(job_id: str, status: str | None, limit: int, as_json: bool) -> None:
    """List the tasks of a job.

    \b
    Example:
      sqi tasks 3f9a --status failed
    """
    client = connect()
    of_job = client.find_job(job_id)
    listing = client.tasks(of_job.id, status=status, limit=limit + 1 if limit else None)
    found = _up_to(limit, listing, "task")
    if as_json:
        print_json(found)
    elif found:
        _print_tasks(client, found)
    else:
        note(f"No task of {wording.title(of_job)} is {status}.")


def _up_to(limit: int, listing: Iterable[Item], noun: str) -> list[Item]:
    items = list(listing)
    if limit and len(items) > limit:
        note(f"Showing {counted(limit, noun)}. There are more: --limit 0 shows all.")
        del items[limit:]
    return items


def _plain_options(job: JobDetail) -> list[tuple[str, object]]:
    """A row for each option that the overview has no wording of its own for."""
    worded = ("project", "depends_on", "max_attempts", "retry_delay_seconds", "failure_limit")
    names = [it.name for it in OPTIONS if it.name not in worded]
    return [(name.replace("_", " ").capitalize(), getattr(job, name)) for name in names]


def _print_overview(client: "Client", job: JobDetail) -> None:
    retry = job.effective_retry
    attempts = f"up to {retry.max_attempts} a task, {retry.retry_delay_seconds}s apart"
    progress = wording.percent(wording.percent_done(job))
    resume = f"`sqi resume {wording.short_id(job.id)}` goes on"
    print_fields(
        [
            ("Job", job.name),
            ("Id", job.id),
            ("Status", status_with_warnings(job.status, len(job.warnings))),
            ("Canceled", job.cancel_reason and f"because {job.cancel_reason}"),
            ("Parked", f"{job.park_reason}; {resume}" if job.park_reason else None),
            ("Progress", f"{progress}, {wording.task_summary(job.task_counts)}"),
            ("Owner", job.owner),
            ("Project", job.project),
            ("Queue", _describe_queue(client, job)),
            *_plain_options(job),
            *(("Depends on", _describe_dependency(client, each)) for each in job.depends_on),
            ("Attempts", attempts + (f"; {n:,} failed" if (n := job.failed_attempts) else "")),
            ("Failure limit", retry.failure_limit or None),
            ("Submitted", wording.local_time(job.created_at)),
            ("Ended", wording.local_time(job.completed_at)),
            ("Run time", wording.run_time(job)),
        ]
    )
    if job.parameters:
        print_heading("Parameters")
        print_fields(job.parameters.items())


def _describe_queue(client: "Client", job: JobDetail) -> str:
    try:
        queue, farm = client.queues.get(job.queue_id), client.farms.get(job.farm_id)
    except NotFoundError:
        return "a deleted queue"
    return wording.queue_name(queue, farm) + (" (paused)" if queue.paused else "")


def _describe_dependency(client: "Client", job_id: str) -> str:
    try:
        job = client.job(job_id)
    except NotFoundError:
        return f"{wording.short_id(job_id)}, removed"
    return f"{wording.title(job)}, {job.status}"


def _print_steps(job: JobDetail) -> None:
    columns = [
        Column("STEP", shrinks=True),
        Column("STATUS"),
        Column("TASKS"),
        Column("AFTER", shrinks=True, optional=True),
    ]
    rows = [
        (
            step.name,
            wording.status_text(step.status, step.task_counts),
            wording.task_summary(step.task_counts),
            ", ".join(step.depends_on),
        )
        for step in job.steps
    ]
    say()
    print_table(columns, rows)


def _print_tasks(client: "Client", tasks: list[Task]) -> None:
    has_workers = any(task.assigned_worker_id for task in tasks)
    names = {worker.id: worker.name for worker in client.workers()} if has_workers else {}
    columns = [
        Column("ID"),
        Column("TASK", shrinks=True),
        Column("STATUS"),
        Column("PROGRESS", right=True, optional=True),
        Column("WORKER", shrinks=True, optional=True),
        Column("FAILURES", right=True, optional=True),
        Column("MESSAGE", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(task.id),
            task.name,
            task.status,
            wording.percent(task.progress_percent) if task.status is TaskStatus.RUNNING else None,
            names.get(task.assigned_worker_id or "", task.assigned_worker_id),
            task.failed_attempts or None,
            task.status_message or task.failure_reason,
        )
        for task in tasks
    ]
    print_table(columns, rows)
