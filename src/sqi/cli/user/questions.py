"""Asking before a command acts."""

import io
import os
import select
import sys
from contextlib import suppress

import click

from sqi.cli.common.terminal import paint
from sqi.errors import InputError, SqiError

PIPED_ANSWER_TIMEOUT_S = 20
_LONGEST_ANSWER = 100


def confirm(question: str) -> None:
    """Raises unless the answer is yes. It may come from a pipe."""
    click.echo(f"{paint(question, bold=True)} [y/N] ", file=sys.stderr, nl=False)
    is_terminal = sys.stdin is not None and sys.stdin.isatty()
    answer = ""
    if is_terminal or _has_input():
        with suppress(OSError, UnicodeError):
            answer = sys.stdin.readline(_LONGEST_ANSWER)
    if not (is_terminal and answer):  # else the terminal has echoed the end of the line
        click.echo(file=sys.stderr)
    if not answer and not is_terminal:
        raise InputError(
            "nothing was changed, since there is no terminal to ask on. Add --yes to go ahead."
        )
    if answer.strip().casefold() not in ("y", "yes"):
        raise SqiError("nothing was changed, since the answer was not yes.")


def _has_input() -> bool:
    """A script may hand down a pipe that nobody ever writes to or closes."""
    if sys.stdin is None:
        return False
    if os.name != "nt":  # where only sockets can be polled
        with suppress(io.UnsupportedOperation):  # a stream in memory never blocks
            return bool(select.select([sys.stdin], [], [], PIPED_ANSWER_TIMEOUT_S)[0])
    return True
