"""`sqi run`: one job on a temporary farm of this machine."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import log_pattern_options, template_options
from sqi.cli.user.explanations import blocking_reasons, is_blocked
from sqi.cli.user.following import report_result
from sqi.cli.user.job_options import job_option_flags
from sqi.cli.user.scenes import chosen_job, movie_option, report_problems
from sqi.errors import SqiError
from sqi.model.job_options import JobOptions
from sqi.model.states import JobStatus, Verdict

if TYPE_CHECKING:
    from sqi.client import Client


@click.command()
@template_options
@movie_option
@job_option_flags("max_attempts", "timeout_seconds", "stall_timeout_seconds")
@log_pattern_options
def run(
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
    movie: str | None,
    options: JobOptions,
    fail_on: tuple[str, ...],
    retry_on: tuple[str, ...],
) -> None:
    """Run one job on this machine, with no farm to set up.

    The tasks' output goes to stdout. The worker's usual configuration and the job's host
    requirements apply, so a job that cannot run here ends at once with the reason. The exit status
    is 1 unless the job completes.

    \b
    Examples:
      sqi run shot.blend -p Frames=1
      sqi run job.yaml -p Frames=1-3
      sqi run bundle/ --environment studio.yaml --parameters shot.yaml
    """
    from sqi.cli.user.log_printer import print_logs
    from sqi.cli.user.temporary_farm import temporary_farm
    from sqi.model.plan import TemplateText
    from sqi.templates.prepare import prepare_job

    with ExitStack() as stack:
        farm = cache(lambda: stack.enter_context(temporary_farm()))
        template, parameters = chosen_job(
            template_path, preset, parameters, movie, farm, is_this_machine=True
        )
        body = template.submission_body(parameters)
        prepare_job(  # a fault is reported before the farm starts
            body.template,
            body.parameters,
            body.source,
            environments=[TemplateText(each.template, each.source) for each in body.environments],
            fail_on=fail_on,
            retry_on=retry_on,
        )
        report_problems(template)
        client = farm()
        job = client.submit(
            template,
            parameters,
            **replace(options, retry_delay_seconds=0).given_fields(),
            fail_on=fail_on,
            retry_on=retry_on,
        )
        _check_that_it_can_run(client, job.id)
        events = client.logs(
            job.id, follow=True, on_idle=lambda: _check_that_it_can_run(client, job.id)
        )
        print_logs(events, label_each_line=False)
        job = client.job(job.id)
    report_result(job)
    if job.status is not JobStatus.COMPLETED:
        sys.exit(1)


def _check_that_it_can_run(client: "Client", job_id: str) -> None:
    """No worker will ever join this farm, nor anybody define a pool on it."""
    steps = client.why(job_id).steps
    for step in steps:  # the other frames go on, and then the job ends by itself
        step.reasons = [it for it in step.reasons if it.kind != "failed_frames"]
    steps = list(filter(is_blocked, steps))
    lines = []
    for step in steps:
        lines.append(f"step {step.name} cannot run on this machine:")
        lines += [f"  {reason.message}" for reason in blocking_reasons(step)]
    if any(step.verdict is Verdict.UNMATCHED for step in steps):
        lines.append("`sqi-worker capabilities` shows what it offers.")
    elif steps:
        lines.append("`sqi run` cannot use a farm's usage pools or settings; `sqi submit` does.")
    if lines:
        raise SqiError("\n".join(lines))
