"""Printing that is safe with any name, fits a narrow terminal and stays whole in a pipe."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import click

from sqi.cli.common.plain_text import printable

_GAP = "  "
_NARROWEST_SHRUNK = 14

_STATUS_COLOURS = {
    **dict.fromkeys(("completed", "succeeded", "online", "active"), "green"),
    **dict.fromkeys(("running", "assigned"), "cyan"),
    **dict.fromkeys(("blocked", "paused", "canceled", "skipped"), "yellow"),
    **dict.fromkeys(("disabled", "no worker fits"), "yellow"),
    **dict.fromkeys(
        ("failed", "failing", "uncontrolled", "offline", "quarantined", "unhealthy"), "red"
    ),
}


def _status_colour(text: str) -> str | None:
    """A job's status may go on to count its warnings and its slow tasks."""
    if text.startswith("completed with ") or text.endswith(" slow"):
        return "yellow"
    return _STATUS_COLOURS.get(text.partition(",")[0])


def paint(text: str, colour: str | None = None, *, bold: bool = False) -> str:
    """Printable text in a colour, which `click.echo` drops when it is not bound for a terminal."""
    text = printable(text)
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold or None)


def say(line: str = "") -> None:
    """A result, on stdout."""
    click.echo(printable(line))


def note(line: str, colour: str | None = None) -> None:
    """Progress or advice, on stderr. Passing the stream lets a live progress bar redirect it."""
    click.echo(paint(line, colour), file=sys.stderr)


def warn(line: str) -> None:
    note(f"warning: {line}", "yellow")


def print_json(value: object) -> None:
    import msgspec

    # The standard encoder escapes all but ASCII, and with it every control character but DEL.
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2).replace("\x7f", "\\u007f"))


def print_heading(title: str) -> None:
    click.echo("\n" + paint(title, bold=True))


def print_fields(fields: Iterable[tuple[str, object]], indent: str = "") -> None:
    """Labelled values, one to a line. A value of None is left out."""
    shown = [(printable(label), str(value)) for label, value in fields if value is not None]
    width = max((len(label) for label, _ in shown), default=0)
    for label, value in shown:
        colour = _status_colour(value) if label == "Status" else None
        click.echo(f"{indent}{label:<{width}}{_GAP}{paint(value, colour)}".rstrip())


@dataclass(frozen=True)
class Column:
    title: str
    right: bool = False
    shrinks: bool = False  # may be cut short on a narrow terminal
    optional: bool = False  # may be left out on a narrow terminal, the rightmost first


def terminal_width(less: int = 0) -> int | None:
    """None in a pipe, where nothing is cut or wrapped."""
    return max(1, shutil.get_terminal_size().columns - less) if sys.stdout.isatty() else None


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[object]]) -> None:
    click.echo("\n".join(format_table(columns, rows, terminal_width())))


def format_table(
    columns: Sequence[Column], rows: Iterable[Sequence[object]], width: int | None
) -> list[str]:
    """One line a row, so that grep and cut work. A column with nothing in it is left out."""
    from rich.cells import cell_len, set_cell_size

    # A title may be a name too, and its width is that of the spelt-out text.
    columns = [replace(column, title=printable(column.title)) for column in columns]
    body = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = {
        index: max(cell_len(column.title), *(cell_len(row[index]) for row in body))
        for index, column in enumerate(columns)
        if any(row[index] for row in body)
    }
    if width is not None:
        _fit(columns, widths, width)

    def format_cell(text: str, index: int, is_title: bool) -> str:
        column, room = columns[index], widths[index]
        if cell_len(text) > room:
            text = set_cell_size(text, room - 1) + "…"
        padding = " " * (room - cell_len(text))
        colour = _status_colour(text) if column.title == "STATUS" else None
        text = paint(text, colour, bold=is_title)
        return padding + text if column.right else text + padding

    return [
        _GAP.join(format_cell(row[index], index, number == 0) for index in widths).rstrip()
        for number, row in enumerate([[column.title for column in columns], *body])
    ]


def _fit(columns: Sequence[Column], widths: dict[int, int], width: int) -> None:
    """Drop optional columns until names need little cutting, then truncate the widest ones."""

    def excess(cut_to: int) -> int:
        sizes = [min(size, cut_to) if columns[i].shrinks else size for i, size in widths.items()]
        return sum(sizes) + len(_GAP) * (len(sizes) - 1) - width

    for index in [index for index in reversed(widths) if columns[index].optional]:
        if excess(cut_to=2 * _NARROWEST_SHRUNK) > 0:
            del widths[index]
    cut_to = next((n for n in range(width, _NARROWEST_SHRUNK, -1) if excess(n) <= 0), None)
    for index in widths:
        if columns[index].shrinks:
            widths[index] = min(widths[index], cut_to or _NARROWEST_SHRUNK)
