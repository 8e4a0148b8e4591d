"""Saying what a command has touched besides what it was given."""

from collections.abc import Sequence

from sqi.cli.common.terminal import note, warn
from sqi.formatting import counted

_LINES_SHOWN = 12


def warn_of(consequences: Sequence[str]) -> None:
    """It asks nothing, because a script that is started from a terminal would hang."""
    for line in consequences[:_LINES_SHOWN]:
        warn(line)
    if len(consequences) > _LINES_SHOWN:
        note(f"and {counted(len(consequences) - _LINES_SHOWN, 'more line')}")
