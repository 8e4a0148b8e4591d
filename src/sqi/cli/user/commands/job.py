"""`sqi job`."""

from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import (
    Column,
    print_fields,
    print_heading,
    print_json,
    print_table,
    say,
)
from sqi.cli.user import wording
from sqi.cli.user.explanations import print_waiting_steps
from sqi.cli.user.job_options import spell_value
from sqi.cli.user.scouting import scouting_lines
from sqi.cli.user.tables import print_tasks
from sqi.cli.user.transfers import describe_upload
from sqi.errors import NotFoundError
from sqi.model.frames.frame_links import split_offsets
from sqi.model.job_options import OPTIONS
from sqi.protocol.api import JobDetail

if TYPE_CHECKING:
    from sqi.client import Client

_TASKS_IN_A_SUMMARY = 10
_WORDED_OPTIONS = (
    "project",
    "depends_on",
    "depends_on_frames",
    "max_attempts",
    "retry_delay_seconds",
    "failure_limit",
    "timeout_seconds",
    "stall_timeout_seconds",
)


@click.command()
@click.argument("job_id", metavar="JOB")
@json_option
def job(job_id: str, as_json: bool) -> None:
    """Show a job: its options, time left, scout frames, failures and why it waits.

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
    if found.scouting:
        print_heading("Scout frames")
        for line in scouting_lines(found):
            say(line)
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
            print_tasks(client, some)
            if total > _TASKS_IN_A_SUMMARY:
                command = f"sqi tasks {wording.short_id(found.id)} --status {status}"
                say(f"and {total - len(some):,} more: {command}")


def _plain_options(job: JobDetail) -> list[tuple[str, object]]:
    """A row for each option that is set, and that the overview has no wording of its own for."""
    return [
        (it.name.replace("_", " ").capitalize(), spell_value(it, value))
        for it in OPTIONS
        if it.name not in _WORDED_OPTIONS and (value := getattr(job, it.name))
    ]


def _print_overview(client: "Client", job: JobDetail) -> None:
    retry = job.effective_retry
    attempts = f"up to {retry.max_attempts} a task, {retry.retry_delay_seconds}s apart"
    progress = wording.percent(wording.percent_done(job))
    resume = f"`sqi resume {wording.short_id(job.id)}` goes on"
    is_parked = job.park_reason and not job.awaits_approval
    limits = job.effective_limits
    print_fields(
        [
            ("Job", job.name),
            ("Id", job.id),
            ("Status", wording.job_status(job, job.status)),
            ("Canceled", job.cancel_reason and f"because {job.cancel_reason}"),
            ("Parked", f"{job.park_reason}; {resume}" if is_parked else None),
            ("Progress", f"{progress}, {wording.task_summary(job.task_counts)}"),
            ("Time left", wording.span(job.seconds_left)),
            ("Owner", job.owner),
            ("Project", job.project),
            ("Queue", _describe_queue(client, job)),
            ("Uploaded", job.upload and describe_upload(job.upload)),
            *_plain_options(job),
            *(("Depends on", _describe_dependency(client, each)) for each in job.depends_on),
            *(("Frames from", _describe_frame_source(client, it)) for it in job.depends_on_frames),
            ("Attempts", attempts + (f"; {n:,} failed" if (n := job.failed_attempts) else "")),
            ("Failure limit", retry.failure_limit or None),
            ("Timeout", _describe_limit(limits.timeout_seconds, job.timeout_seconds)),
            (
                "Stall timeout",
                _describe_limit(limits.stall_timeout_seconds, job.stall_timeout_seconds),
            ),
            ("Submitted", wording.local_time(job.created_at)),
            ("Ended", wording.local_time(job.completed_at)),
            ("Run time", wording.run_time(job)),
        ]
    )
    if job.parameters:
        print_heading("Parameters")
        print_fields(job.parameters.items())


def _describe_limit(effective_s: int, own_s: int | None) -> str | None:
    if own_s == 0:
        return "none"
    origin = ", from its queue or farm" if own_s is None else ""
    return f"{wording.span(effective_s)}{origin}" if effective_s else None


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


def _describe_frame_source(client: "Client", entry: str) -> str:
    job_id, first, last = split_offsets(entry)
    offsets = f"offset {first:+}" if first == last else f"offsets {first:+} to {last:+}"
    return _describe_dependency(client, job_id) + (f"; {offsets}" if first or last else "")


def _print_steps(job: JobDetail) -> None:
    columns = [
        Column("STEP", shrinks=True),
        Column("STATUS"),
        Column("TASKS"),
        Column("AFTER", shrinks=True, optional=True),
        Column("FRAME BY FRAME", shrinks=True, optional=True),
    ]
    rows = [
        (
            step.name,
            wording.status_text(step.status, step.task_counts),
            wording.task_summary(step.task_counts),
            ", ".join(step.depends_on),
            ", ".join(step.depends_on_frames),
        )
        for step in job.steps
    ]
    say()
    print_table(columns, rows)
