"""`sqi cancel` and `sqi retry`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from sqi.cli import wording
from sqi.cli.batches import apply_to_each
from sqi.cli.options import connect
from sqi.model.sentences import counted
from sqi.protocol.api import JobDetail, Task

if TYPE_CHECKING:
    from sqi.client import Client

_targets_argument = click.argument("targets", metavar="JOB_OR_TASK...", nargs=-1, required=True)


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


def _cancel(client: "Client", subject: JobDetail | Task) -> str:
    if isinstance(subject, Task):
        client.cancel_task(subject.id)
        return f"Canceled task {wording.title(subject)}."
    client.cancel_job(subject.id)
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
