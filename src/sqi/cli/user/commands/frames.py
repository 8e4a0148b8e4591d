"""`sqi requeue` and `sqi skip`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import connect
from sqi.cli.common.terminal import note, say
from sqi.cli.user import wording
from sqi.cli.user.job_options import TakesLists, check_frames, frames_flag
from sqi.cli.user.selection import JobAction, Selection, selects_jobs
from sqi.formatting import counted
from sqi.protocol.api import Job, RequeuedStep

if TYPE_CHECKING:
    from sqi.client import Client

_frames_option = frames_flag("--frames", "Such as 12,40-45.", required=True)


@click.command(cls=TakesLists)
@_frames_option
@click.option("--step", metavar="NAME", help="Only this step's frames. Default: every step's.")
@click.option("--dry-run", is_flag=True, help="Only say what would run again.")
@selects_jobs()
def requeue(selection: Selection, frames: str, step: str | None, dry_run: bool) -> None:
    """Render frames again, even if they succeeded.

    A frame that runs is stopped, and moves to another worker if one fits. A task that holds several
    frames runs whole. What depends on it runs again too, also in other jobs. In place of names,
    filters select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi requeue 3f9a --frames 12,40-45
      sqi requeue 3f9a --frames 7 --step Render --dry-run
    """
    check_frames("--frames", frames)
    client = connect()
    action = JobAction(
        f"Requeue, in {{jobs}}, {_describe_frames(frames, step)}?",
        lambda job: job.task_counts.pending + job.task_counts.ready < job.task_counts.total,
        "no task has started",
    )
    if dry_run:
        selection = replace(selection, is_confirmed=True)
    selection.apply(
        client, action, partial(_preview if dry_run else _requeue, client, frames, step)
    )


@click.command(cls=TakesLists)
@_frames_option
@click.option(
    "--step",
    metavar="NAME",
    help="Only this step's frames. Default: every step's, but for steps that depend on those.",
)
@selects_jobs()
def skip(selection: Selection, frames: str, step: str | None) -> None:
    """Give up frames, so that the rest of a job goes on without them.

    They stop if they run, count as done for what depends on them, and leave a warning on the job.
    `sqi requeue` brings them back. In place of names, filters select jobs; it then lists them and
    asks first.

    \b
    Examples:
      sqi skip 3f9a --frames 12,40-45
      sqi skip 3f9a --frames 7 --step Render
    """
    check_frames("--frames", frames)
    client = connect()

    def skip_in(job: Job) -> str:
        if count := client.skip_frames(job.id, frames, step=step):
            return f"Skipped {counted(count, 'frame')} of job {wording.title(job)}."
        return f"Nothing was skipped: those frames of job {wording.title(job)} are done already."

    action = JobAction(
        f"Skip, in {{jobs}}, {_describe_frames(frames, step)}?",
        lambda job: job.task_counts.succeeded < job.task_counts.total,
        "every task is done",
    )
    selection.apply(client, action, skip_in)


def _describe_frames(frames: str, step: str | None) -> str:
    return f"frames {frames}" + ("" if step is None else f" of step {step}")


def _requeue(client: "Client", frames: str, step: str | None, job: Job) -> None:
    touched = client.preview_requeue(job.id, frames, step=step).steps
    count = client.requeue_job(job.id, frames, step=step)
    if not count:
        say(f"Nothing was queued: those frames of job {wording.title(job)} have not started.")
        return
    say(f"Queued {counted(count, 'task')} of {_describe_jobs(job, touched)} again.")
    stopped = {it.name: it.running_count for it in touched if it.job_id is None}
    for each in client.job(job.id).steps:
        counts = each.task_counts
        if left := counts.total - counts.succeeded - counts.failed - counts.canceled:
            rest = f"; {n:,} stopped first" if (n := stopped.get(each.name)) else ""
            say(f"  {each.name}: {left:,} of {counted(counts.total, 'task')} to run{rest}")
    for other in touched:
        if other.job_id is not None:
            say(_describe_step(other, "stopped first"))
    if any(it.running_count and not it.is_dependent for it in touched):
        note("A frame that was running moves to another worker, if one fits.")
    note("A task runs all of its frames, and what depends on it runs again after it.")


def _preview(client: "Client", frames: str, step: str | None, job: Job) -> None:
    preview = client.preview_requeue(job.id, frames, step=step)
    if not preview.task_count:
        say(f"Nothing would be queued: those frames of job {wording.title(job)} have not started.")
        return
    tasks = counted(preview.task_count, "task")
    say(f"Would queue {tasks} of {_describe_jobs(job, preview.steps)} again.")
    for each in preview.steps:
        say(_describe_step(each, "would be stopped first"))


def _describe_jobs(job: Job, steps: Iterable[RequeuedStep]) -> str:
    others = {it.job_id for it in steps if it.job_id is not None}
    rest = f" and {counted(len(others), 'other job')}" if others else ""
    return f"job {wording.title(job)}{rest}"


def _describe_step(step: RequeuedStep, stopping: str) -> str:
    name = step.name
    if step.job_id is not None:
        name += f" of job {wording.short_id(step.job_id)} ({step.job_name})"
    frames = f", frames {step.frames}" if step.frames else ""
    cause = "; it depends on a step that runs again" if step.is_dependent else ""
    stopped = f"; {step.running_count:,} {stopping}" if step.running_count else ""
    return f"  {name}: {counted(step.task_count, 'task')}{frames}{cause}{stopped}"
