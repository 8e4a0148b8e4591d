"""The commands for the person at the machine. They need no token and no server."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

import click

from sqi.capabilities.host import NOT_RUNNING, Host, describe_error
from sqi.cli.common.plain_text import columns, printable
from sqi.cli.worker.service.places import service_places
from sqi.connect.local import find_local_server
from sqi.documents import Scalar, values
from sqi.errors import InputError, SqiError
from sqi.formatting import duration
from sqi.worker.config import WorkerConfig, WorkerSection, load_worker_config

TOPICS = ("idleness", "battery")

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="The worker's. Default: that of the installed service, and your own.",
)


@click.command()
@data_dir_option
@click.option("--for", "length", metavar="TIME", help="Resume by itself after this long: 2h.")
@click.option("--finish", is_flag=True, help="Let the running tasks finish first.")
def pause(data_dir: Path | None, length: str | None, finish: bool) -> None:
    """Take this machine back from the farm. The running tasks go to other workers.

    \b
    Examples:
      sqi-worker pause
      sqi-worker pause --for 2h --finish
    """
    from sqi.worker.desk.mailbox import Mailbox, Pause

    until, end = None, "until `sqi-worker resume`"
    if length is not None:
        seconds = values.as_duration(Scalar("command line", 0, length), "--for").total_seconds()
        if not seconds:
            raise InputError(f"--for: {length!r} is no time at all; write one such as 30m or 2h")
        until, end = time.time() + seconds, f"for {duration(seconds)}"
    tasks = "may finish" if finish else "are handed back"
    for found in _find_data_dirs(data_dir):
        try:
            Mailbox(found).write_pause(Pause(until, finish))
        except OSError as error:
            raise _unreachable(found, error) from None
        click.echo(printable(f"The worker in {found} is paused {end}. Running tasks {tasks}."))


@click.command()
@data_dir_option
def resume(data_dir: Path | None) -> None:
    """End a pause. The worker's schedule still applies.

    \b
    Examples:
      sqi-worker resume
    """
    from sqi.worker.desk.mailbox import Mailbox

    for found in _find_data_dirs(data_dir):
        try:
            was_paused = Mailbox(found).read_pause() is not None
            Mailbox(found).write_pause(None)
        except OSError as error:
            raise _unreachable(found, error) from None
        state = "is no longer paused" if was_paused else "was not paused"
        click.echo(printable(f"The worker in {found} {state}."))


@click.command("report-idleness")
@data_dir_option
def report_idleness(data_dir: Path | None) -> None:
    """Tell a worker that is a service when this desktop was last touched.

    It runs until you log out. `sqi-worker install` makes it start at each login.

    \b
    Examples:
      sqi-worker report-idleness
    """
    from sqi.worker.desk import helper
    from sqi.worker.desk.mailbox import Mailbox

    if not helper.is_helper_needed():
        click.echo("This desktop needs no helper: the worker asks the system.")
        return
    found = _find_data_dirs(data_dir)[0]
    try:
        helper.report_idleness(Mailbox(found))
    except OSError as error:
        raise _unreachable(found, error) from None


def explain(config: WorkerConfig, host: Host) -> str:
    """The part of `capabilities --explain` that a workstation is lent by."""
    from sqi.capabilities.idleness.probe import IdlenessProbe
    from sqi.capabilities.probes.battery import probe_battery
    from sqi.capabilities.probes.reading import take_reading
    from sqi.worker.desk.mailbox import Mailbox

    seconds, detail = None, NOT_RUNNING
    if host.is_running:
        data_dirs = {service_places().data_dir, Path(os.path.expanduser(config.worker.data_dir))}
        reports = [report for path in data_dirs for report in Mailbox(path).read_reports()]
        seconds, detail = IdlenessProbe(host).read(reports)
    idle = "unknown" if seconds is None else "idle" if math.isinf(seconds) else duration(seconds)
    battery = take_reading(probe_battery, host, False)
    rows = [
        ("idleness", idle, detail),
        ("battery", "in use" if battery.value else "not in use", battery.source or battery.problem),
    ]
    return "\n".join(["workstation:", *map(printable, columns(rows, indent="  "))])


def _find_data_dirs(named: Path | None) -> list[Path]:
    from sqi.worker.desk.mailbox import Mailbox

    if named:
        return [Path(os.path.expanduser(named))]
    own = WorkerSection().data_dir
    with suppress(SqiError):  # the settings may be closed to this user
        own = load_worker_config(None, {}).worker.find_data_dir()
    usual = list(dict.fromkeys([service_places().data_dir, own]))
    if server := find_local_server():  # with --with-worker
        usual.append(Path(server.data_dir, "worker"))
    if found := [path for path in usual if os.path.lexists(Mailbox(path).pause_file)]:
        return found
    raise InputError(
        f"no worker uses {' or '.join(map(str, usual))}; name its data directory with --data-dir"
    )


def _unreachable(data_dir: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return InputError(
            f"no worker uses {data_dir}; give the --data-dir that the worker was started with"
        )
    fix = "remove that, and restart the worker"
    if isinstance(error, PermissionError):
        fix = "run this as the worker's user, or set the worker up with `sqi-worker install`"
    return InputError(f"cannot use {error.filename or data_dir}: {describe_error(error)}; {fix}")
