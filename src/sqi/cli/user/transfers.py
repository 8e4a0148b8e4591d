"""Showing uploads and downloads."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from sqi.cli.common.terminal import note, warn
from sqi.formatting import counted, size_progress, transfer_size
from sqi.protocol.api import Job, Upload
from sqi.protocol.files import DownloadedFile

if TYPE_CHECKING:
    from sqi.client import Client

OnProgress = Callable[[int, int], None]

_QUIET_S = 0.3  # a transfer that is over by then shows nothing
_SECONDS_BETWEEN_PLAIN_LINES = 2


@contextmanager
def showing_transfer(client: "Client", verb: str) -> Iterator[OnProgress]:
    """A bar on a terminal, and otherwise a line now and then."""
    due_at_s: float | None = None
    bar: OnProgress | None = None

    def show(done_bytes: int, total_bytes: int) -> None:
        nonlocal due_at_s, bar
        due_at_s = due_at_s or time.monotonic() + _QUIET_S
        if time.monotonic() < due_at_s:
            return
        if sys.stderr.isatty():
            bar = bar or stack.enter_context(_bar(verb))
            bar(done_bytes, total_bytes)
        else:
            note(f"{verb} {size_progress(done_bytes, total_bytes)}")
            due_at_s = time.monotonic() + _SECONDS_BETWEEN_PLAIN_LINES

    def on_outage(error: Exception) -> None:
        warn(f"{str(error).rstrip('.')}; trying again")

    with ExitStack() as stack, client.riding_out_outages(0, on_outage):
        yield show


@contextmanager
def _bar(verb: str) -> Iterator[OnProgress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn(verb),
        progress.BarColumn(bar_width=20),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
        transient=True,
    ) as bar:
        row = bar.add_task(verb)
        yield lambda done_bytes, total: bar.update(row, completed=done_bytes, total=total)


def describe_upload(upload: Upload) -> str:
    return f"{counted(upload.file_count, 'file')}, {transfer_size(upload.total_bytes)}"


class Downloads:
    """The outputs of one job that a command has brought here."""

    def __init__(self, client: "Client", job: Job, to: str | None = None) -> None:
        self.files: dict[object, DownloadedFile] = {}
        self._download = client._begin_download(job, to)

    def fetch_new(self, on_progress: OnProgress = lambda *_: None) -> None:
        for file in self._download.fetch_new(on_progress):
            self.files[file.path] = file
            if file.set_aside:
                warn(f"{file.path} was not this job's; it is now {file.set_aside.name}")

    def report(self) -> None:
        if not (files := list(self.files.values())):
            return
        new_count = sum(it.is_new for it in files)
        folders = sorted({str(it.path.parent) for it in files})
        is_one_drive = len({it.path.anchor for it in files}) == 1
        where = os.path.commonpath(folders) if is_one_drive else ", ".join(folders)
        there = f"; {len(files) - new_count:,} there already" if new_count < len(files) else ""
        note(f"Downloaded {counted(new_count, 'file')} to {where}{there}.")
