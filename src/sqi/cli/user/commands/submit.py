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
from sqi.cli.common.terminal import note, print_json, say
from sqi.cli.user import following, wording
from sqi.cli.user.job_options import TakesJobOptions, job_option_flags, start_flags, with_whole_ids
from sqi.cli.user.scenes import chosen_job, movie_option, report_problems
from sqi.formatting import counted
from sqi.model.job_options import JobOptions
from sqi.model.states import JobStatus

if TYPE_CHECKING:
    from sqi.client import Template


@click.command(cls=TakesJobOptions)
@template_options
@movie_option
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
    first. Relative paths are made absolute, and the workers must be able to reach them.

    \b
    Examples:
      sqi submit shot.blend --wait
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
            template_path, preset, parameters, movie, connect, farm=farm, queue=queue
        )
    else:
        template = _product_template(product)
    report_problems(template)
    client = connect()
    values = with_whole_ids(client, options.given_fields())
    job = client.submit(template, parameters, farm=farm, queue=queue, **values, **settings)
    note(f"Submitted {wording.title(job)}: {counted(job.task_counts.total, 'task')}.")
    if not as_json:
        say(job.id)
    following.advise_on_start(client, job)
    try:
        if wait:
            job = following.follow_to_end(client, job)
    finally:
        if as_json:
            print_json(job)
    if wait and job.status is not JobStatus.COMPLETED:
        sys.exit(1)


def _product_template(name: str) -> "Template":
    """Read as a file is, so that environments and parameter files apply to it too."""
    product = connect().products.find(name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "template")
        path.write_bytes(product.template.encode())
        template = chosen_template(str(path), None)
    return replace(template, source=f"product {product.name}", folder=Path())
