"""Tasks' output on stdout, with remarks about their attempts on stderr."""

import re
import sys
from collections.abc import Iterable

import click

from sqi.cli.common.plain_text import printable
from sqi.cli.common.terminal import note, paint
from sqi.client import AttemptEnded, LogLine, Outcome

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_LABEL_COLOURS = ("cyan", "green", "magenta", "blue", "yellow")
_OUTCOME_TEXTS = {
    Outcome.CANCELED: "was canceled",
    Outcome.LOST: "was lost",
    Outcome.DEFERRED: "was put off",
}


def print_logs(events: Iterable[LogLine | AttemptEnded], *, label_each_line: bool) -> int:
    """Print the lines, and return how many they were.

    Without labels stdout is just what the tasks wrote, and headings on stderr say whose it is.
    """
    is_terminal = sys.stdout.isatty()
    last_attempt_id = None
    lines = 0
    for event in events:
        if isinstance(event, AttemptEnded):
            _report_failure(event)
            continue
        lines += 1
        prefix = ""
        if label_each_line:
            colour = _LABEL_COLOURS[sum(event.task.id.encode()) % len(_LABEL_COLOURS)]
            label = f"[{_label(event)}]"
            prefix = (paint(label, colour) if is_terminal else printable(label)) + " "
        elif last_attempt_id != event.attempt.id:
            last_attempt_id = event.attempt.id
            note(f"--- {_label(event)} on {event.attempt.worker_name}", "cyan")
        for text in _safe_lines(event.text) if is_terminal else [event.text]:
            click.echo(prefix + text, color=True)  # a pipe gets the task's own codes unchanged
    return lines


def _safe_lines(text: str) -> list[str]:
    """A carriage return would overwrite the label, so it starts a new line."""
    parts = _COLOUR_CODE.sub("", text).strip("\r").split("\r")
    return [printable(part, keep="\t") for part in parts]


def _label(event: LogLine | AttemptEnded) -> str:
    number, others = event.attempt.attempt_number, event.attempt.task_count - 1
    tasks = event.task.name + (f" and {others:,} more" if others else "")  # an adaptive chunk
    return tasks + (f", attempt {number}" if number > 1 else "")


def _report_failure(event: AttemptEnded) -> None:
    attempt = event.attempt
    if attempt.outcome in (None, Outcome.SUCCEEDED, Outcome.RETURNED):
        return
    colour = "yellow" if attempt.outcome is Outcome.DEFERRED else "red"
    outcome = _OUTCOME_TEXTS.get(attempt.outcome, "failed")
    cause = f": {attempt.message}" if attempt.message else ""
    note(f"--- {_label(event)} {outcome} on {attempt.worker_name}{cause}", colour)
