"""`sqi submit`."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.options import (
    chosen_template,
    connect,
    json_option,
    log_pattern_options,
    template_options,
)
from sqi.cli.common.terminal import note, print_json, say, warn
from sqi.cli.user import following, wording
from sqi.cli.user.job_options import TakesJobOptions, job_option_flags, start_flags, with_whole_ids
from sqi.cli.user.scenes import chosen_job, movie_option, report_problems
from sqi.cli.user.transfers import describe_upload, showing_transfer
from sqi.formatting import counted, transfer_size
from sqi.model.job_options import JobOptions
from sqi.model.states import JobStatus
from sqi.protocol.api import JobDetail

if TYPE_CHECKING:
    from sqi.client import Client, Template


@click.command(cls=TakesJobOptions)
@template_options
@movie_option
@click.option("--upload", is_flag=True, help="Send its files, for workers that cannot reach them.")
@click.option("--product", metavar="NAME", help="Use one of `sqi products` in place of a file.")
@click.option("--name", metavar="NAME", help="The job's name. Default: the template's.")
@click.option("--queue", metavar="[FARM/]NAME", help="One of `sqi queues`. Default: default.")
@click.option("--farm", metavar="NAME", help="The farm that has the queue. Default: default.")
@click.option("--owner", metavar="NAME", help="Submit for someone else. Needs an admin token.")
@job_option_flags()
@log_pattern_options
@start_flags
@json_option
def submit(
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
    movie: str | None,
    upload: bool,
    product: str | None,
    queue: str | None,
    farm: str | None,
    options: JobOptions,
    wait: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Send a job to the farm, and print its id.

    TEMPLATE is an OpenJD job template in YAML or JSON, or a scene, which is read and checked
    first. Relative paths are made absolute, and the workers must be able to reach them. With
    --upload they need not: the inputs travel with the job, and --wait or `sqi download` writes
    the outputs here.

    \b
    Examples:
      sqi submit shot.blend --wait
      sqi submit shot.blend --upload --wait
      sqi submit shot.blend -p Frames=1-24 --movie shot.mp4
      sqi submit job.yaml -p Frames=1-100 --priority 80
      sqi submit encode.yaml --queue previews --depends-on 3f9a
      sqi submit shot.blend --scout 3 --hold --timeout 2h --exclude 'laptop-*'
      sqi submit comp.yaml --depends-on-frames '3f9a -1 1'
    """
    if product is not None and (template_path is not None or preset is not None):
        raise click.UsageError("Give only one of a template file, --preset and --product.")
    if product is not None and movie is not None:
        raise click.UsageError("--movie needs a scene, as in `sqi submit SCENE --movie PATH`.")
    if queue is not None and farm is None:
        queue = connect().queues.find(queue).id
    if product is None:
        template, parameters = chosen_job(
            template_path, preset, parameters, movie, connect, farm=farm, queue=queue, upload=upload
        )
    else:
        template = _product_template(product)
    report_problems(template)
    client = connect()
    values = with_whole_ids(client, options.given_fields())
    values |= {"farm": farm, "queue": queue, **settings}
    if upload:
        job = _submit_with_files(client, template, parameters, values)
    else:
        job = client.submit(template, parameters, **values)
    sent = job.upload
    note(f"Submitted {wording.title(job)}: {counted(job.task_counts.total, 'task')}.")
    if not as_json:
        say(job.id)
    following.advise_on_start(client, job)
    try:
        if wait:
            job = following.follow_to_end(client, job)
        elif upload:
            note(f"`sqi download {wording.short_id(job.id)} --wait` writes its outputs here.")
    finally:
        if as_json:
            print_json(replace(job, upload=sent))
    if wait and job.status is not JobStatus.COMPLETED:
        sys.exit(1)


def _submit_with_files(
    client: "Client", template: "Template", parameters: dict[str, str], values: dict[str, Any]
) -> JobDetail:
    from sqi.client.files.references import undeclared_paths

    for name in undeclared_paths(template, template.values_to_send(parameters)):
        warn(f"parameter {name} has no dataFlow, so it is not uploaded; give it `dataFlow: IN`")
    with showing_transfer(client, "Uploading") as on_progress:
        job = client.submit(template, parameters, upload=True, on_progress=on_progress, **values)
    if sent := job.upload:
        note(f"Uploaded {describe_upload(sent)}; sent {transfer_size(sent.sent_bytes or 0)}.")
    return job


def _product_template(name: str) -> "Template":
    """Read as a file is, so that environments and parameter files apply to it too."""
    product = connect().products.find(name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "template")
        path.write_bytes(product.template.encode())
        template = chosen_template(str(path), None)
    return replace(template, source=f"product {product.name}", folder=Path())
