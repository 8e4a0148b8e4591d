"""`sqi outputs`."""

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table
from sqi.cli.user import wording
from sqi.formatting import counted, file_size
from sqi.model.states import JobStatus
from sqi.model.warning_wording import status_with_warnings


@click.command()
@click.argument("job_id", metavar="JOB")
@json_option
def outputs(job_id: str, as_json: bool) -> None:
    """List the files that a job has written.

    These are all that its tasks have announced, with the paths and sizes that the workers saw.
    For an uploaded job they have the submitter's paths, and `sqi download` fetches them.

    \b
    Examples:
      sqi outputs 3f9a
      sqi outputs 3f9a --json
    """
    client = connect()
    job = client.find_job(job_id)
    found = list(client.outputs(job.id))
    if as_json:
        print_json(found)
    elif found:
        columns = [
            Column("TASK", optional=True),
            Column("STEP", optional=True),
            Column("FRAME", right=True),
            Column("SIZE", right=True),
            Column("PATH"),  # never cut, so that it can be copied
        ]
        rows = [
            (wording.short_id(it.task_id), it.step, it.frame, file_size(it.size_bytes), it.path)
            for it in found
        ]
        print_table(columns, rows)
        note(f"{counted(len(found), 'file')}, {file_size(sum(it.size_bytes for it in found))}.")
    else:
        note(
            f"No task of {wording.title(job)} has announced an output. "
            "A task does so by printing `sqi_output: PATH`."
        )
    if job.warnings or job.status is not JobStatus.COMPLETED:
        status = status_with_warnings(job.status, len(job.warnings))
        note(f"Status: {status}. `sqi job {wording.short_id(job.id)}` tells more.", "yellow")
