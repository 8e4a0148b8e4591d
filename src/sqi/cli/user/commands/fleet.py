"""`sqi fleet`."""

import signal
import sys
import threading
from pathlib import Path

import click

from sqi.cli.common.entry import start_logging
from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.model.output_paths import unquoted


@click.group()
def fleet() -> None:
    """Start workers by demand, on Slurm, Kubernetes or a cloud.

    \b
    Examples:
      sqi fleet run --config fleets.yaml
      sqi fleet list
    """


@fleet.command()
@click.option("--config", required=True, metavar="FILE", help="The file that lists the fleets.")
@click.option("--dry-run", is_flag=True, help="Print what would be started and why, and exit.")
def run(config: str, dry_run: bool) -> None:
    """Keep as many workers running as the waiting work needs, until stopped.

    It needs a fleet or admin token. Stopping it leaves the workers as they are. A second one for
    the same fleets stands by.

    \b
    FILE may be as short as
      fleets: [{name: cpu, provider: slurm, max_workers: 3, cpus: 2, memory_mb: 1000}]

    \b
    Examples:
      sqi fleet run --config fleets.yaml --dry-run
      sqi fleet run --config fleets.yaml
    """
    from sqi.client.fleets import ControllerCalls
    from sqi.fleet.controller import Controller
    from sqi.fleet.dry_run import describe_round, list_launches
    from sqi.fleet.settings import read_fleets

    fleets = read_fleets(Path(unquoted(config)))
    client = connect()
    api = ControllerCalls(client, client.address)
    if dry_run:
        listings = list_launches(fleets, {it.name: it.launch_prefix for it in client.fleets()})
        for line in describe_round(fleets, listings, api.demand()):
            say(line)
        sys.exit(int(any(it.fault for it in listings.values())))
    start_logging("info", "text")
    stop = threading.Event()

    def begin_to_stop() -> None:
        note("Stopping, once the provider has answered. A second signal stops at once.")
        stop.set()

    def on_signal(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=begin_to_stop).start()  # the main thread may hold their locks

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    Controller(fleets, api).run(stop)
    note("Stopped. Workers that run or are pending go on, and leave when they are idle.")


@fleet.command("list")
@json_option
def list_fleets(as_json: bool) -> None:
    """List the fleets, with their workers and what those offer.

    \b
    Example:
      sqi fleet list
    """
    fleets = connect().fleets()
    if as_json:
        return print_json(fleets)
    if not fleets:
        return note("No fleets yet. `sqi fleet run --config FILE` starts some.")
    counts = [Column(it, right=True) for it in ("BUSY", "IDLE", "STARTING", "MAX")]
    columns = [Column("NAME"), Column("STATUS"), *counts, Column("OFFERS", shrinks=True)]
    rows = [
        (
            it.name,
            it.status,
            *(f"{n:,}" for n in (it.busy_count, it.idle_count, it.starting_count, it.max_workers)),
            it.offer.describe() if it.offer else "",
        )
        for it in fleets
    ]
    print_table(columns, rows)
    for message in filter(None, (it.message for it in fleets)):
        say(f"  - {message}")
    return None


@fleet.command()
@click.argument("name")
def forget(name: str) -> None:
    """Drop a fleet that is no longer run, or have one that is learn again what it offers.

    Its workers go on. Those that are pending can no longer join.

    \b
    Example:
      sqi fleet forget cpu
    """
    connect().forget_fleet(name := name.strip().lower())
    note(f"Forgot fleet {name}. If its controller runs, it starts a worker and learns again.")
