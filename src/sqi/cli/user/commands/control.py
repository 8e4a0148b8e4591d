"""The commands that change a job: cancel, retry, requeue, pause, resume and priority."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import connect
from sqi.cli.common.terminal import note, say
from sqi.cli.user import wording
from sqi.cli.user.batches import apply_to_each
from sqi.formatting import counted
from sqi.model.states import JobStatus
from sqi.protocol.api import LARGEST_INTEGER, JobDetail, RequeuePreview, Task

if TYPE_CHECKING:
    from sqi.client import Client

_targets_argument = click.argument("targets", metavar="JOB_OR_TASK...", nargs=-1, required=True)
_jobs_argument = click.argument("job_ids", metavar="JOB...", nargs=-1, required=True)


@click.command()
@_targets_argument
def cancel(targets: tuple[str, ...]) -> None:
    """Stop jobs or single tasks.

    Running tasks are ended and waiting ones never start. `sqi retry` brings them back.

    \b
    Examples:
      sqi cancel 3f9a
      sqi cancel 3f9a.0.12 3f9a.0.13
    """
    _apply(_cancel, targets)


@click.command()
@_targets_argument
def retry(targets: tuple[str, ...]) -> None:
    """Run failed and canceled tasks again.

    Tasks that succeeded are kept.

    \b
    Examples:
      sqi retry 3f9a
      sqi retry 3f9a.0.12
    """
    _apply(_retry, targets)


@click.command()
@click.argument("job_id", metavar="JOB")
@click.option("--frames", required=True, metavar="FRAMES", help="Such as 12,40-45.")
@click.option("--step", metavar="NAME", help="Only this step's frames. Default: every step's.")
@click.option("--dry-run", is_flag=True, help="Only say what would run again.")
def requeue(job_id: str, frames: str, step: str | None, dry_run: bool) -> None:
    """Render frames again, even if they succeeded.

    A task that holds several frames runs whole. The steps that depend on it run again too.

    \b
    Examples:
      sqi requeue 3f9a --frames 12,40-45
      sqi requeue 3f9a --frames 7 --step Render --dry-run
    """
    client = connect()
    before = client.find_job(job_id)
    if dry_run:
        _say_preview(before, client.preview_requeue(before.id, frames, step=step))
        return
    count = client.requeue_job(before.id, frames, step=step)
    if not count:
        say(f"Nothing was queued: those frames of job {wording.title(before)} have not ended.")
        return
    say(f"Queued {counted(count, 'task')} of job {wording.title(before)} again.")
    for each in client.job(before.id).steps:
        counts = each.task_counts
        if left := counts.total - counts.succeeded - counts.failed - counts.canceled:
            say(f"  {each.name}: {left:,} of {counted(counts.total, 'task')} to run")
    note("A task runs all of its frames, and the steps that depend on it run again after it.")


@click.command()
@_jobs_argument
def pause(job_ids: tuple[str, ...]) -> None:
    """Start no more tasks of jobs.

    Tasks that run go on.

    \b
    Example:
      sqi pause 3f9a 77c0
    """
    client = connect()

    def pause_one(job: JobDetail) -> str:
        counts = client.pause_job(job.id).task_counts
        running = counts.running + counts.assigned
        rest = f" It finishes the {counted(running, 'task')} that it runs." if running else ""
        return f"Paused job {wording.title(job)}.{rest}"

    apply_to_each(job_ids, client.find_job, pause_one)


@click.command()
@_jobs_argument
def resume(job_ids: tuple[str, ...]) -> None:
    """Go on with paused jobs.

    A job that paused itself at its failure limit counts its failures from 0 again.

    \b
    Example:
      sqi resume 3f9a
    """
    client = connect()
    apply_to_each(
        job_ids,
        client.find_job,
        lambda job: f"Resumed job {wording.title(client.resume_job(job.id))}.",
    )


@click.command()
@_jobs_argument
@click.argument("value", metavar="PRIORITY", type=click.IntRange(1, LARGEST_INTEGER))
def priority(job_ids: tuple[str, ...], value: int) -> None:
    """Change the priority of jobs.

    Higher goes first, and jobs start at 50. Tasks that run are not stopped.

    \b
    Example:
      sqi priority 3f9a 80
    """
    client = connect()

    def change(job: JobDetail) -> str:
        client.set_job_priority(job.id, value)
        return f"Job {wording.title(job)} has priority {value}; it had {job.priority}."

    apply_to_each(job_ids, client.find_job, change)


def _say_preview(job: JobDetail, preview: RequeuePreview) -> None:
    if not preview.task_count:
        say(f"Nothing would be queued: those frames of job {wording.title(job)} have not ended.")
        return
    say(f"Would queue {counted(preview.task_count, 'task')} of job {wording.title(job)} again.")
    for step in preview.steps:
        frames = f", frames {step.frames}" if step.frames else ""
        cause = "; it depends on a step that runs again" if step.is_dependent else ""
        stopped = f"; {step.running_count:,} would be stopped first" if step.running_count else ""
        say(f"  {step.name}: {counted(step.task_count, 'task')}{frames}{cause}{stopped}")


def _cancel(client: "Client", subject: JobDetail | Task) -> str:
    if isinstance(subject, Task):
        client.cancel_task(subject.id)
        return f"Canceled task {wording.title(subject)}."
    client.cancel_job(subject.id)
    if subject.status is JobStatus.CANCELED:
        return f"Job {wording.title(subject)} was canceled already."
    return f"Canceled job {wording.title(subject)}."


def _retry(client: "Client", subject: JobDetail | Task) -> str:
    if isinstance(subject, Task):
        client.retry_task(subject.id)
        return f"Retrying task {wording.title(subject)}."
    if retried := client.retry_job(subject.id):
        return f"Retrying {counted(retried, 'task')} of job {wording.title(subject)}."
    return f"Job {wording.title(subject)} has no failed or canceled task to retry."


def _apply(action: Callable[["Client", JobDetail | Task], str], targets: tuple[str, ...]) -> None:
    from sqi.client.logs import is_task_id

    client = connect()

    def find(target: str) -> JobDetail | Task:
        return client.find_task(target) if is_task_id(target) else client.find_job(target)

    apply_to_each(targets, find, lambda subject: action(client, subject))
