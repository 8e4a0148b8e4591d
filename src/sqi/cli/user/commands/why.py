"""`sqi why` and `sqi demand`."""

from collections.abc import Iterator

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.cli.user import wording
from sqi.cli.user.explanations import print_waiting_steps
from sqi.cli.user.scouting import scouting_lines
from sqi.model.states import Verdict
from sqi.protocol.api import Backlog, JobDetail, Shortage


@click.command()
@click.argument("job_id", metavar="JOB")
@json_option
def why(job_id: str, as_json: bool) -> None:
    """Say why a job's tasks wait, and what to change.

    For each requirement, RULES OUT counts the workers that fail it, and WORKERS LEFT those that
    meet it and all above it.

    \b
    Example:
      sqi why 3f9a
    """
    client = connect()
    job = client.find_job(job_id.partition(".")[0] or job_id)
    explanation = client.why(job.id)
    if as_json:
        print_json(explanation)
        return
    status = "paused and awaits approval" if job.awaits_approval else job.status
    say(f"Job {wording.title(job)} is {status}: {wording.task_summary(job.task_counts)}.")
    for line in _causes(job):
        say(line)
    print_waiting_steps(explanation.steps, with_funnel=True)
    if all(step.verdict is Verdict.NONE and not step.reasons for step in explanation.steps):
        say("No task waits.")
    if job.awaits_approval:
        say()
        for line in scouting_lines(job):
            say(line)
    if job.task_counts.failed:
        note(f"`sqi job {wording.short_id(job.id)}` shows why tasks failed.")


def _causes(job: JobDetail) -> Iterator[str]:
    """Of the tasks that neither wait nor have been rendered."""
    if job.cancel_reason:
        yield f"It was canceled because {job.cancel_reason}."
    if cause := wording.failure_cause(job):
        yield f"Cause of failure: {cause}"
    yield from (wording.warning_line(it) for it in job.warnings if it.kind == "skipped")


@click.command()
@json_option
def demand(as_json: bool) -> None:
    """List what the farm lacks, and the work that waits.

    Unmet requirements need a new install, tag, machine or pool. Queued work needs only more of
    the workers that the farm has.

    \b
    Example:
      sqi demand
    """
    found = connect().demand()
    if as_json:
        print_json(found)
        return
    counts = [Column("TASKS", right=True), Column("JOBS", right=True)]
    if found.unmet:
        columns = [Column("UNMET", shrinks=True), *counts, Column("JOB IDS", optional=True)]
        print_table(columns, map(_shortage_row, found.unmet))
    if found.unmet and found.queued:
        say()
    if found.queued:
        columns = [Column("QUEUED FOR", shrinks=True), *counts, Column("WORKERS", right=True)]
        print_table(columns, map(_backlog_row, found.queued))
    if not found.unmet and not found.queued:
        note("No task waits for a worker or a usage pool.")


def _shortage_row(shortage: Shortage) -> tuple[object, ...]:
    ids = [wording.short_id(job_id) for job_id in shortage.job_ids]
    more = ["..."] if shortage.job_count > len(ids) else []
    return (
        shortage.requirement,
        f"{shortage.task_count:,}",
        shortage.job_count,
        " ".join(ids + more),
    )


def _backlog_row(backlog: Backlog) -> tuple[object, ...]:
    needs = "; ".join(backlog.requirements) or "any worker"
    return needs, f"{backlog.task_count:,}", backlog.job_count, backlog.available_worker_count
