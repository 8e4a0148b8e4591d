"""`sqi tasks`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Literal

import click

from sqi.cli.common.options import connect, json_option, limit_option
from sqi.cli.common.terminal import note, print_fields, print_heading, print_json, say
from sqi.cli.user import wording
from sqi.cli.user.tables import print_tasks, up_to
from sqi.formatting import duration
from sqi.model.states import TaskStatus
from sqi.protocol.api import Attempt, Task

if TYPE_CHECKING:
    from sqi.client import Client


@click.command()
@click.argument("target", metavar="JOB_OR_TASK")
@click.option(
    "--status", type=click.Choice([status.value for status in TaskStatus], case_sensitive=False)
)
@click.option(
    "--sort",
    type=click.Choice(["duration"], case_sensitive=False),
    help="The longest first. Default: by step and index.",
)
@limit_option
@json_option
def tasks(
    target: str, status: str | None, sort: Literal["duration"] | None, limit: int, as_json: bool
) -> None:
    """List the tasks of a job, or show one task's attempts.

    DURATION is that of a task's latest attempt. Each attempt is shown with the CPU time and
    memory that it used, and the parameter values that it ran with.

    \b
    Examples:
      sqi tasks 3f9a --status failed
      sqi tasks 3f9a --sort duration --limit 10
      sqi tasks 3f9a.0.12
    """
    from sqi.client.logs import is_task_id

    if is_task_id(target) and (status or sort):
        raise click.UsageError("--status and --sort are for the tasks of a job. Name the job.")
    client = connect()
    if is_task_id(target):
        _show_task(client, client.find_task(target), as_json)
        return
    job = client.find_job(target)
    listing = client.tasks(job.id, status=status, sort_by=sort, limit=limit + 1 if limit else None)
    found = up_to(limit, listing, "task")
    if as_json:
        print_json(found)
    elif found:
        print_tasks(client, found)
    else:
        note(f"No task of {wording.title(job)} is {status}.")


def _show_task(client: "Client", task: Task, as_json: bool) -> None:
    attempts = client.attempts(task.id)
    if as_json:
        print_json({**asdict(task), "attempts": attempts})
        return
    print_tasks(client, [task])
    if not attempts:
        say()
        say("It has had no attempt.")
    for earlier, attempt in zip([None, *attempts], attempts, strict=False):
        _print_attempt(attempt, earlier)


def _print_attempt(attempt: Attempt, earlier: Attempt | None) -> None:
    result = attempt.outcome or attempt.status
    print_heading(f"Attempt {attempt.attempt_number}: {result} on {attempt.worker_name}")
    fields = [
        ("Started", wording.local_time(attempt.started_at)),
        (
            "Duration",
            wording.span(attempt.run_seconds)
            or wording.since(attempt.started_at, attempt.ended_at),
        ),
        ("CPU time", _cpu_time(attempt)),
        ("Peak memory", _size(attempt.peak_memory_mb)),
        ("GPU memory", _size(attempt.peak_gpu_memory_mb)),
        ("Exit code", attempt.exit_code),
        ("Message", attempt.message or None),
    ]
    old = earlier.parameters if earlier else {}
    for number, (name, value) in enumerate(attempt.parameters.items()):
        change = f"  (was {old[name]})" if old.get(name, value) != value else ""
        fields.append(("" if number else "Parameters", f"{name}={value}{change}"))
    print_fields(fields, indent="  ")


def _cpu_time(attempt: Attempt) -> str | None:
    if attempt.cpu_seconds is None:
        return None
    spent = f"{attempt.cpu_seconds:.1f}s"
    if attempt.cpu_seconds >= 10:
        spent = duration(attempt.cpu_seconds, compact=True)
    if not attempt.run_seconds:
        return spent
    return f"{spent} ({attempt.cpu_seconds / attempt.run_seconds:.1f} cores)"


def _size(mebibytes: int | None) -> str | None:
    return None if mebibytes is None else f"{mebibytes:,} MiB"
