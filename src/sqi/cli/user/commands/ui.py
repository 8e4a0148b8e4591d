"""`sqi ui`."""

import os
import sys

import click

from sqi.cli.common.options import connect
from sqi.cli.common.terminal import note


@click.command()
@click.argument("job_id", metavar="[JOB]", required=False)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def ui(job_id: str | None, no_browser: bool) -> None:
    """Open the farm's web page, or a job's, signed in as you.

    The link that this prints works once, within 15 minutes.

    \b
    Examples:
      sqi ui
      sqi ui 3f9a --no-browser
    """
    client = connect()
    job = None if job_id is None else client.find_job(job_id.partition(".")[0] or job_id)
    link = client.sign_in_link(job.id if job else None)
    click.echo(link)
    if not no_browser and not _open_in_browser(link):
        note("No browser could be opened here. Open the link within 15 minutes; it works once.")


def _open_in_browser(link: str) -> bool:
    import webbrowser

    # Without a desktop, Python would start a text browser, which would use the link up.
    hints = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    has_desktop = sys.platform in ("win32", "darwin") or any(map(os.environ.get, hints))
    return has_desktop and webbrowser.open(link)
