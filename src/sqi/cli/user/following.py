"""Following a job to its end: progress, warnings and the final summary."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from sqi.cli.common.plain_text import printable
from sqi.cli.common.terminal import note, warn
from sqi.cli.user import wording
from sqi.cli.user.explanations import blocking_reasons
from sqi.cli.user.scouting import scouting_lines
from sqi.cli.user.transfers import Downloads
from sqi.errors import SqiError
from sqi.formatting import counted, size_progress
from sqi.model.states import JobStatus, Verdict
from sqi.model.warning_wording import status_with_warnings
from sqi.protocol.api import JobDetail

if TYPE_CHECKING:
    from sqi.client import Client

_SECONDS_BETWEEN_PLAIN_LINES = 5

_Show = Callable[[JobDetail, str], None]  # the text follows the summary

_STUCK_FLEET = {"fleet_uncontrolled", "fleet_failing", "fleet_blocked", "fleet_full"}


def riding_out_restarts(client: "Client") -> AbstractContextManager[None]:
    return client.riding_out_outages(
        on_outage=lambda error: warn(f"lost the server at {client.url}; waiting for it to return")
    )


def warn_of_stuck_steps(client: "Client", job_id: str) -> None:
    steps = client.why(job_id).steps
    # A slip in --only or --exclude is the job's, though each step tells of it.
    slips = [it for step in steps for it in step.reasons if it.kind == "unknown_worker"]
    for message in dict.fromkeys(it.message for it in slips):
        warn(message)
    for step in steps:
        unmapped = [it for it in step.reasons if it.kind == "unmapped_path"]
        reasons = [it for it in blocking_reasons(step) if it not in unmapped + slips]
        others = [it for it in step.reasons if it not in unmapped + slips]
        kinds = {it.kind for it in step.reasons}
        is_fleet_stuck = kinds & _STUCK_FLEET and not kinds & {"fleet_ready", "fleet_starting"}
        if "fleet_learning" in kinds:
            note(f"Step {step.name} waits to see whether a new fleet fits it:")
        elif step.verdict is Verdict.UNMATCHED:
            warn(f"no worker can run step {step.name}, so it waits until one that fits joins:")
        elif reasons:
            warn(f"step {step.name} waits until somebody acts:")
        elif (
            others
            and (step.fitting_worker_count or is_fleet_stuck)
            and not step.available_worker_count
        ):
            warn(f"no worker that fits step {step.name} is available now:")
            reasons = others
        for reason in reasons:
            note(f"  {reason.message}")
        if unmapped:
            warn(f"tasks of step {step.name} cannot run on workers that cannot map a path:")
        for reason in unmapped:
            note(f"  {reason.message}")


def advise_on_start(client: "Client", job: JobDetail) -> None:
    """Say what keeps a job that has just been stored from running."""
    if job.status is JobStatus.PAUSED:
        note(f"It is paused until `sqi resume {wording.short_id(job.id)}`.")
    elif job.hold:
        note(f"It pauses after its scout frames, which `sqi job {wording.short_id(job.id)}` shows.")
    warn_if_stuck(client, job)


def warn_if_stuck(client: "Client", job: JobDetail) -> None:
    """After a change that is stored, where failing would invite making it twice."""
    try:
        warn_of_stuck_steps(client, job.id)
    except SqiError as error:
        warn(f"could not ask whether a worker fits: {error}")


def follow_to_end(
    client: "Client", job: JobDetail, downloads: Downloads | None = None
) -> JobDetail:
    """What --wait does. It returns the job as it ended."""
    short_id = wording.short_id(job.id)
    downloads = downloads or (Downloads(client, job) if job.upload else None)
    try:
        job = wait_showing_progress(client, job, downloads)
    except (KeyboardInterrupt, SqiError):
        look = f"download {short_id} --wait" if downloads else f"job {short_id}"
        note(f"\nThe job stays on the farm: `sqi {look}`, `sqi cancel {short_id}`.")
        raise
    if downloads:
        downloads.report()
    advice = f"`sqi logs {short_id}` shows the output; `sqi retry {short_id}` tries again."
    report_result(job, [advice])
    return job


def wait_showing_progress(
    client: "Client", job: JobDetail, downloads: Downloads | None = None
) -> JobDetail:
    """Show progress on stderr until the job has ended, and return the job as it ended."""
    display = _progress_bar if sys.stderr.isatty() else _progress_lines
    with riding_out_restarts(client), display(job) as show:
        was_held = False
        for latest in client.watch(job.id):
            if latest.awaits_approval and not was_held:
                _report_hold(latest)
            was_held = latest.awaits_approval
            if downloads:
                downloads.fetch_new(partial(_show_download, show, latest))
            show(latest, "")
    return latest


def _show_download(show: _Show, job: JobDetail, done_bytes: int, total_bytes: int) -> None:
    if done_bytes < total_bytes:
        show(job, f", downloading {size_progress(done_bytes, total_bytes)}")


def _report_hold(job: JobDetail) -> None:
    note(f"Job {wording.title(job)} awaits approval of its scout frames.", "yellow")
    for line in scouting_lines(job):
        note(line)
    note("Still waiting for the job to end. Ctrl-C leaves it as it is.")


@contextmanager
def _progress_bar(job: JobDetail) -> Iterator[_Show]:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    name_column = Column(max_width=20, no_wrap=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False, table_column=name_column),
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.fields[share]:>4}"),
        progress.TextColumn("{task.fields[summary]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        row = bar.add_task(printable(job.name), total=100, share="", summary="")
        yield lambda latest, more: bar.update(
            row,
            completed=wording.percent_done(latest),
            share=wording.percent(wording.percent_done(latest)),
            summary=_progress_summary(latest) + more,
        )


@contextmanager
def _progress_lines(job: JobDetail) -> Iterator[_Show]:
    """For a log file: a line when something has changed, and not too often."""
    last_line, quiet_until = "", 0.0

    def show(latest: JobDetail, more: str) -> None:
        nonlocal last_line, quiet_until
        line = f"{wording.percent(wording.percent_done(latest)):>4}  {_progress_summary(latest)}"
        line, is_last = line + more, latest.status.is_terminal and not more
        if line != last_line and (time.monotonic() >= quiet_until or is_last):
            note(line)
            last_line, quiet_until = line, time.monotonic() + _SECONDS_BETWEEN_PLAIN_LINES

    yield show


def _progress_summary(job: JobDetail) -> str:
    summary = wording.task_summary(job.task_counts)
    status = wording.status_text(job.status, job.task_counts)
    if job.awaits_approval:
        status = "awaits approval"
    if job.slow_task_count:
        summary += f", {job.slow_task_count:,} slow"
    if job.warnings:
        summary += f", {counted(len(job.warnings), 'warning')}"
    return summary if status == "running" or job.status.is_terminal else f"{summary}, {status}"


def report_result(job: JobDetail, advice_on_failure: Iterable[str] = ()) -> None:
    took = f" after {run_time}" if (run_time := wording.run_time(job)) else ""
    summary = wording.task_summary(job.task_counts)
    status = status_with_warnings(job.status, len(job.warnings))
    colour = (
        "red" if job.status is not JobStatus.COMPLETED else "yellow" if job.warnings else "green"
    )
    note(f"Job {wording.short_id(job.id)} {status}{took}: {summary}.", colour)
    for warning in job.warnings:
        warn(wording.warning_line(warning))
    if job.status is JobStatus.FAILED:
        if cause := wording.failure_cause(job):
            note(f"Cause: {cause}")
        for line in advice_on_failure:
            note(line)
