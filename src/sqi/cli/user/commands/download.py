"""`sqi download`."""

import sys

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import note, print_json
from sqi.cli.user import following, wording
from sqi.cli.user.transfers import Downloads, showing_transfer
from sqi.model.output_paths import unquoted
from sqi.model.states import JobStatus


@click.command()
@click.argument("job_id", metavar="JOB")
@click.option("--to", metavar="DIR", help="Write them here. Default: where the job names them.")
@click.option("--wait", is_flag=True, help="Go on until the job ends; exit 1 unless it completes.")
@json_option
def download(job_id: str, to: str | None, wait: bool, as_json: bool) -> None:
    """Fetch the outputs of a job that was submitted with --upload.

    Only what is missing is fetched. On the machine that submitted the job, the files go to its
    own output paths, and elsewhere to a new folder here, named after the job.

    \b
    Examples:
      sqi download 3f9a
      sqi download 3f9a --to review --wait
    """
    client = connect()
    job = client.find_job(job_id)
    downloads = Downloads(client, job, unquoted(to) if to else None)
    with showing_transfer(client, "Downloading") as on_progress:
        downloads.fetch_new(on_progress)
    if wait:
        job = following.follow_to_end(client, job, downloads)
    else:
        downloads.report()
        if not downloads.files:
            note(f"Job {wording.title(job)} has stored no output.")
        if not job.status.is_terminal:
            note(f"It is still {job.status}; --wait fetches the rest as it arrives.", "yellow")
        elif job.status is not JobStatus.COMPLETED:
            note(
                f"Status: {job.status}. `sqi job {wording.short_id(job.id)}` tells more.", "yellow"
            )
    if as_json:
        print_json(
            [
                {
                    "path": str(it.path),
                    "is_new": it.is_new,
                    "set_aside": it.set_aside and str(it.set_aside),
                }
                for it in downloads.files.values()
            ]
        )
    if wait and job.status is not JobStatus.COMPLETED:
        sys.exit(1)
