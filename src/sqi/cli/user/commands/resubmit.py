"""`sqi resubmit`."""

import sys

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import note, print_json, say
from sqi.cli.user import following, wording
from sqi.cli.user.batches import try_each
from sqi.cli.user.job_changes import JobChanges, changes_jobs
from sqi.cli.user.job_options import TakesJobOptions, start_flags
from sqi.cli.user.selection import JobAction, Selection
from sqi.formatting import counted
from sqi.model.states import JobStatus
from sqi.protocol.api import Job, JobDetail


@click.command(cls=TakesJobOptions)
@changes_jobs
@start_flags
@json_option
def resubmit(
    selection: Selection,
    changes: JobChanges,
    paused: bool,
    idempotency_key: str | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Send a copy of a job, with any changes, and print the new id.

    The copy has the job's template, present parameters, options, name and queue, and is yours.
    The job itself stays as it is.

    In place of names, filters select jobs; it then lists them and asks first. --project and
    --queue are filters only if no job is named. --set-project and --set-queue always set.

    \b
    Examples:
      sqi resubmit 3f9a
      sqi resubmit 3f9a -p Frames=1-10 --name 'Moth, test' --wait
      sqi resubmit --project moth --status failed --set-queue rush
    """
    if idempotency_key is not None and not selection.is_one_job:
        raise click.UsageError("--idempotency-key stands for one new job, so name one job.")
    client = connect()
    arguments_for = changes.arguments(client)
    is_paused = paused or any(file.is_paused for file in changes.value_files)
    copies: list[JobDetail] = []

    def resubmit_one(job: Job) -> None:
        copy = client.resubmit_job(
            job.id, **arguments_for(job.id), paused=is_paused, idempotency_key=idempotency_key
        )
        copies.append(copy)
        tasks = counted(copy.task_counts.total, "task")
        note(f"Resubmitted {wording.short_id(job.id)} as {wording.title(copy)}: {tasks}.")
        if not as_json:
            say(copy.id)
        following.advise_on_start(client, copy)

    phrases = "; ".join(changes.describe())
    action = JobAction(f"Resubmit {{jobs}}, and {phrases}?" if phrases else "Resubmit {jobs}?")
    jobs = selection.jobs(client, action)
    try:
        is_whole = try_each(jobs, resubmit_one, is_alone=selection.is_one_job)
        if wait:
            for index, copy in enumerate(copies):
                copies[index] = following.follow_to_end(client, copy)
    finally:
        if as_json and (copies or not selection.is_one_job):
            print_json(copies[0] if selection.is_one_job else copies)
    if not is_whole or (wait and any(it.status is not JobStatus.COMPLETED for it in copies)):
        sys.exit(1)
