"""`sqi submit`."""

import sys

import click

from sqi.cli import following, wording
from sqi.cli.options import (
    chosen_template,
    connect,
    json_option,
    log_pattern_options,
    max_attempts_option,
    template_options,
    whole_seconds,
)
from sqi.cli.terminal import note, print_json, say, warn
from sqi.errors import SqiError
from sqi.model.sentences import counted
from sqi.model.states import JobStatus


@click.command()
@template_options
@click.option(
    "--priority", type=click.IntRange(min=1), metavar="N", help="Higher goes first. Default: 50."
)
@click.option("--project", metavar="NAME", help="A label to find the job by.")
@click.option("--owner", metavar="NAME", help="Submit for someone else. Needs an admin token.")
@max_attempts_option
@click.option(
    "--retry-delay",
    "retry_delay_seconds",
    metavar="DURATION",
    callback=whole_seconds,
    help="The pause before a failed task is tried again. Default: 5s.",
)
@log_pattern_options
@click.option("--wait", is_flag=True, help="Show progress to the end; exit 1 unless it completes.")
@json_option
def submit(
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
    priority: int | None,
    project: str | None,
    owner: str | None,
    max_attempts: int | None,
    retry_delay_seconds: int | None,
    fail_on: tuple[str, ...],
    retry_on: tuple[str, ...],
    wait: bool,
    as_json: bool,
) -> None:
    """Send a job to the farm, and print its id.

    TEMPLATE is an OpenJD job template in YAML or JSON. Relative paths in parameters are made
    absolute, and the workers must be able to reach them.

    \b
    Examples:
      sqi submit job.yaml -p Frames=1-100 --priority 80
      sqi submit --preset blender-batch-render --wait \\
          -p SceneFile=shot.blend -p Frames=1-24 -p OutputPath=frames/####
    """
    template = chosen_template(template_path, preset)
    client = connect()
    job = client.submit(
        template,
        parameters,
        priority=priority,
        owner=owner,
        project=project,
        max_attempts=max_attempts,
        retry_delay_seconds=retry_delay_seconds,
        fail_on=fail_on,
        retry_on=retry_on,
    )
    short_id = wording.short_id(job.id)
    note(f"Submitted {wording.title(job)}: {counted(job.task_counts.total, 'task')}.")
    if not as_json:
        say(job.id)
    try:
        following.warn_of_stuck_steps(client, job.id)
    except SqiError as error:  # the job is stored, so failing now would invite a duplicate
        warn(f"could not ask whether a worker fits: {error}")

    try:
        if wait:
            job = following.wait_showing_progress(client, job)
    except (KeyboardInterrupt, SqiError):
        note(f"\nThe job stays on the farm: `sqi job {short_id}`, `sqi cancel {short_id}`.")
        raise
    finally:
        if as_json:
            print_json(job)
    if wait:
        advice = f"`sqi logs {short_id}` shows the output; `sqi retry {short_id}` tries again."
        following.report_ending(job, [advice])
        if job.status is not JobStatus.COMPLETED:
            sys.exit(1)
