"""The commands that stop, restart and hurry jobs: cancel, retry, pause and the like."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import connect
from sqi.cli.user import wording
from sqi.cli.user.batches import apply_to_each
from sqi.cli.user.selection import JobAction, Selection, selects_jobs
from sqi.errors import ConflictError
from sqi.formatting import counted
from sqi.model.states import JobStatus
from sqi.protocol.api import LARGEST_INTEGER, Job, Task

if TYPE_CHECKING:
    from sqi.client import Client


@click.command()
@selects_jobs("[JOB_OR_TASK]...")
def cancel(selection: Selection) -> None:
    """Stop jobs or single tasks.

    Running tasks are ended and waiting ones never start. `sqi retry` brings them back. In place
    of names, filters select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi cancel 3f9a
      sqi cancel 3f9a.0.12 3f9a.0.13
      sqi cancel --project moth --owner ann
    """
    action = JobAction("Cancel {jobs}?", lambda job: not job.status.is_terminal, "ended already")
    _apply_to_jobs_or_tasks(selection, action, _cancel)


@click.command()
@selects_jobs("[JOB_OR_TASK]...")
def retry(selection: Selection) -> None:
    """Run failed and canceled tasks again.

    Tasks that succeeded are kept. Those that wait for more memory may try any worker again. In
    place of names, filters select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi retry 3f9a
      sqi retry 3f9a.0.12
      sqi retry --status failed --yes
    """
    action = JobAction(
        "Retry the failed and canceled tasks of {jobs}?",
        lambda job: any(
            (job.task_counts.failed, job.task_counts.canceled, job.lacking_memory_count)
        ),
        "no failed or canceled task",
    )
    _apply_to_jobs_or_tasks(selection, action, _retry)


@click.command()
@selects_jobs()
def delete(selection: Selection) -> None:
    """Erase ended jobs, with their logs and the files that the farm stores for them.

    Files on shared storage and those that you have downloaded stay. In place of names, filters
    select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi delete 3f9a
      sqi delete --project moth --status completed
    """
    client = connect()

    def delete_one(job: Job) -> str:
        if not job.status.is_terminal:
            cancel_it = f"`sqi cancel {wording.short_id(job.id)}` ends it"
            raise ConflictError(f"job {wording.title(job)} is {job.status}; {cancel_it}")
        client.delete_job(job.id)
        return f"Deleted job {wording.title(job)}."

    action = JobAction("Delete {jobs} for good?", lambda job: job.status.is_terminal, "not ended")
    selection.apply(client, action, delete_one)


@click.command()
@selects_jobs()
def pause(selection: Selection) -> None:
    """Start no more tasks of jobs.

    Tasks that run go on. In place of names, filters select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi pause 3f9a 77c0
      sqi pause --queue previews
    """
    client = connect()

    def pause_one(job: Job) -> str:
        counts = client.pause_job(job.id).task_counts
        running = counts.running + counts.assigned
        rest = f" It finishes the {counted(running, 'task')} that it runs." if running else ""
        return f"Paused job {wording.title(job)}.{rest}"

    action = JobAction(
        "Pause {jobs}?",
        lambda job: not job.status.is_terminal and job.status is not JobStatus.PAUSED,
        "paused or ended already",
    )
    selection.apply(client, action, pause_one)


@click.command()
@selects_jobs()
def resume(selection: Selection) -> None:
    """Go on with paused jobs.

    This approves a job that holds after its scout frames. A job that paused itself at its failure
    limit counts its failures from 0 again. In place of names, filters select jobs; it then lists
    them and asks first.

    \b
    Examples:
      sqi resume 3f9a
      sqi resume --project moth
    """
    client = connect()

    def resume_one(job: Job) -> str:
        client.resume_job(job.id)
        approved = " Its scout frames are approved." if job.awaits_approval else ""
        return f"Resumed job {wording.title(job)}.{approved}"

    action = JobAction("Resume {jobs}?", lambda job: job.status is JobStatus.PAUSED, "not paused")
    selection.apply(client, action, resume_one)


@click.command()
@selects_jobs()
@click.argument("value", metavar="PRIORITY", type=click.IntRange(1, LARGEST_INTEGER))
def priority(selection: Selection, value: int) -> None:
    """Change the priority of jobs.

    Higher goes first, and jobs start at 50. Tasks that run are not stopped. In place of names,
    filters select jobs; it then lists them and asks first.

    \b
    Examples:
      sqi priority 3f9a 80
      sqi priority --project moth 80
    """
    client = connect()

    def change(job: Job) -> str:
        client.set_job_priority(job.id, value)
        return f"Job {wording.title(job)} has priority {value}; it had {job.priority}."

    action = JobAction(
        f"Set the priority of {{jobs}} to {value}?",
        lambda job: not job.status.is_terminal,
        "ended already",
    )
    selection.apply(client, action, change)


def _cancel(client: "Client", subject: Job | Task) -> str:
    if isinstance(subject, Task):
        client.cancel_task(subject.id)
        return f"Canceled task {wording.title(subject)}."
    client.cancel_job(subject.id)
    if subject.status is JobStatus.CANCELED:
        return f"Job {wording.title(subject)} was canceled already."
    return f"Canceled job {wording.title(subject)}."


def _retry(client: "Client", subject: Job | Task) -> str:
    if isinstance(subject, Task):
        client.retry_task(subject.id)
        return f"Retrying task {wording.title(subject)}."
    if retried := client.retry_job(subject.id):
        return f"Retrying {counted(retried, 'task')} of job {wording.title(subject)}."
    return f"Job {wording.title(subject)} has no failed or canceled task to retry."


def _apply_to_jobs_or_tasks(
    selection: Selection, action: JobAction, act: Callable[["Client", Job | Task], str]
) -> None:
    from sqi.client.logs import is_task_id

    client = connect()

    def find(target: str) -> Job | Task:
        return client.find_task(target) if is_task_id(target) else client.find_job(target)

    if selection.named:
        apply_to_each(selection.named, find, partial(act, client))
    else:
        selection.apply(client, action, partial(act, client))
