"""`sqi jobs`."""

import click

from sqi.cli.common.options import connect, json_option, limit_option
from sqi.cli.common.terminal import note, print_json, terminal_width
from sqi.cli.user.selection import JobFilters, filter_flags
from sqi.cli.user.tables import job_table, up_to


@click.command()
@filter_flags
@limit_option
@json_option
def jobs(filters: JobFilters, limit: int, as_json: bool) -> None:
    """List jobs, newest first.

    LEFT is the time that a job still needs at its present pace. A slow task has run far beyond
    the usual time of its step. Commands that change jobs take the same filters.

    \b
    Examples:
      sqi jobs
      sqi jobs --status failed --project moth
    """
    found = up_to(limit, filters.jobs(connect(), limit + 1 if limit else None), "job")
    if as_json:
        print_json(found)
    elif found:
        click.echo("\n".join(job_table(found, terminal_width())))
    elif any(filters.given().values()):
        note("No job matches. `sqi jobs` without options lists them all.")
    else:
        note("No jobs yet. Send one with `sqi submit`; `sqi presets` lists ready-made ones.")
