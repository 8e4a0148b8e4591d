"""`sqi edit`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import note, print_json, say
from sqi.cli.user import following, wording
from sqi.cli.user.batches import try_each
from sqi.cli.user.job_changes import JobChanges, changes_jobs
from sqi.cli.user.job_options import TakesJobOptions, flag_name, spell_value
from sqi.cli.user.selection import JobAction, Selection
from sqi.errors import NotFoundError
from sqi.formatting import counted
from sqi.model.job_options import OPTIONS
from sqi.protocol.api import Job, JobDetail

if TYPE_CHECKING:
    from sqi.client import Client


@click.command(cls=TakesJobOptions)
@changes_jobs
@json_option
def edit(selection: Selection, changes: JobChanges, as_json: bool) -> None:
    """Change the options, parameters, frames, name or queue of jobs.

    What you do not give stays as it is, and a job takes the whole edit or none of it. New values
    of parameters reach the tasks that start from now on. Added frames reopen a job that has ended.

    In place of names, filters select jobs; it then lists them and asks first. --project and
    --queue are filters only if no job is named. --set-project and --set-queue always set.

    \b
    Examples:
      sqi edit 3f9a --timeout 2h --exclude oak
      sqi edit 3f9a -p Samples=256 --add-frames 101-120
      sqi edit 3f9a --project moth --unset max-workers
      sqi edit --project moth --priority 80 --set-queue rush
    """
    if not (phrases := changes.describe()):
        raise click.UsageError(_nothing_to_change(selection))
    client = connect()
    arguments_for = changes.arguments(client)
    edited: list[JobDetail] = []

    def edit_one(job: Job) -> None:
        before = client.job(job.id)  # as it is now, and not as it was listed
        after = client.edit_job(job.id, **arguments_for(job.id))
        edited.append(after)
        if not as_json:
            _say_differences(client, before, after)
        _advise(client, changes, before, after)

    action = JobAction(
        f"Edit {{jobs}}: {'; '.join(phrases)}?",
        lambda job: not (job.status.is_terminal and changes.is_priority_alone),
        "ended already",
    )
    is_whole = try_each(selection.jobs(client, action), edit_one, is_alone=selection.is_one_job)
    if as_json:
        print_json(edited[0] if selection.is_one_job else edited)
    if not is_whole:
        sys.exit(1)


def _nothing_to_change(selection: Selection) -> str:
    for name in ("project", "queue"):
        if name in selection.filters.given():
            return (
                f"Nothing to change: with no job named, --{name} only selects. "
                f"To set the {name}, name a job or give --set-{name}."
            )
    return (
        "Nothing to change. Give an option, such as --priority 80, -p NAME=VALUE or --add-frames."
    )


def _say_differences(client: "Client", before: JobDetail, after: JobDetail) -> None:
    lines = [f"  {what}: {old} -> {new}" for what, old, new in _differences(client, before, after)]
    if not lines and before.revision == after.revision:
        say(f"Job {wording.title(after)} has all of that already.")
        return
    say(f"Edited job {wording.title(after)}.")
    for line in lines:
        say(line)


def _differences(
    client: "Client", before: JobDetail, after: JobDetail
) -> Iterator[tuple[str, str, str]]:
    if before.name != after.name:
        yield "name", before.name, after.name
    if before.queue_id != after.queue_id:
        yield "queue", _queue_name(client, before), _queue_name(client, after)
    for it in OPTIONS:
        if (old := getattr(before, it.name)) != (new := getattr(after, it.name)):
            yield flag_name(it), spell_value(it, old), spell_value(it, new)
    for name, value in after.parameters.items():
        if (earlier := before.parameters.get(name, "unset")) != value:
            yield name, earlier or '""', value or '""'
    if before.task_counts.total != after.task_counts.total:
        yield "tasks", f"{before.task_counts.total:,}", f"{after.task_counts.total:,}"
    if before.status.is_terminal and before.status != after.status:
        yield "status", before.status, after.status


def _queue_name(client: "Client", job: JobDetail) -> str:
    with suppress(NotFoundError):
        return client.queues.get(job.queue_id).name
    return "a deleted queue"


def _advise(client: "Client", changes: JobChanges, before: JobDetail, after: JobDetail) -> None:
    """What the edit does not do by itself."""
    short_id, counts = wording.short_id(after.id), before.task_counts
    is_revised = before.revision != after.revision
    started = counts.succeeded - counts.skipped + counts.running + counts.assigned
    if is_revised and started and (changes.parameters or changes.value_files):
        note(
            f"The old values stay in {counted(started, 'task')} that had started. "
            f"`sqi requeue {short_id} --frames FRAMES` renders frames again."
        )
    if failed := after.task_counts.failed:
        note(f"`sqi retry {short_id}` runs its {counted(failed, 'failed task')} again.")
    is_placed_anew = any(
        getattr(before, name) != getattr(after, name) for name in ("queue_id", "only", "exclude")
    )
    if (is_revised or is_placed_anew) and not after.status.is_terminal:
        following.warn_if_stuck(client, after)
