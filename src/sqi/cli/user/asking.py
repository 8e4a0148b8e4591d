"""Saying what a command would destroy, before it does."""

import sys
from collections.abc import Sequence

import click

from sqi.cli.common.plain_text import printable
from sqi.cli.common.terminal import note, warn
from sqi.errors import ConflictError
from sqi.formatting import counted

_LINES_SHOWN = 12

yes_option = click.option(
    "--yes", is_flag=True, help="Do not ask, even if it affects work or access."
)


def confirm(verb: str, subject: str, consequences: Sequence[str], *, yes: bool) -> None:
    """Raises if the user goes back. A script has nobody to ask, so it only gets the warnings."""
    for line in consequences[:_LINES_SHOWN]:
        warn(line)
    if len(consequences) > _LINES_SHOWN:
        note(f"and {counted(len(consequences) - _LINES_SHOWN, 'more line')}")
    if not consequences or yes or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return
    if not click.confirm(printable(f"{verb} {subject}?"), err=True):
        raise ConflictError(f"{subject} is left as it was")
