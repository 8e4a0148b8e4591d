"""The `sqi-worker` command. Only a real start loads the network and OpenJD libraries."""

import os
import signal
import sys
from pathlib import Path

import click

from sqi import __version__
from sqi.capabilities.detect import Scan
from sqi.capabilities.host import SYSTEMS, Host
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.real_host import RealHost, current_system
from sqi.cli.common.completion import complete_presets
from sqi.cli.common.entry import (
    exit_with_parent_option,
    interrupt_when_stdin_closes,
    run_command,
    start_logging,
)
from sqi.cli.common.options import check_template, chosen_template, template_options
from sqi.cli.common.plain_text import printable
from sqi.cli.worker import desk, evidence, report
from sqi.cli.worker.service.commands import install, uninstall
from sqi.errors import InputError
from sqi.worker.config import WorkerConfig, find_config_file, load_worker_config
from sqi.worker.profile import profile_from_scan, scan_worker

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Settings file. Default: sqi-worker.yaml in ./config, ~/.sqi or /etc/sqi.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Find out what this machine can run, and run a farm's tasks on it.

    \b
    Examples:
      sqi-worker capabilities
      sqi-worker start
    """


@cli.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print tags and hardware as JSON.")
@click.option(
    "--explain",
    is_flag=False,
    flag_value="",
    metavar="[TAG]",
    help="Show the evidence for every value, or for one tag.",
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Examine the disk image mounted in this folder instead of this machine.",
)
@click.option(
    "--os",
    "system",
    type=click.Choice(SYSTEMS, case_sensitive=False),
    help="Run this system's checks. For windows, --root is drive C:.",
)
def capabilities(
    config_file: Path | None,
    as_json: bool,
    explain: str | None,
    root: Path | None,
    system: str | None,
) -> None:
    """Show the tags that this worker would advertise. No server is contacted.

    \b
    Examples:
      sqi-worker capabilities
      sqi-worker capabilities --explain maya
    """
    config, host = load_worker_config(config_file, {}), _choose_host(root, system)
    topic = (explain or "").strip().lower()
    if topic in desk.TOPICS and not as_json:
        click.echo(desk.explain(config, host))
        return
    scan = _scan(config, host)
    if as_json:
        click.echo(report.as_json(scan, explain=explain))
        return
    if not explain:
        click.echo(report.tag_table(scan) + ("" if explain is None else "\n"))
    if explain is not None:
        click.echo("\n".join(evidence.explain(scan, explain)))
    if explain == "" and host.is_running:
        click.echo("\n" + desk.explain(config, host))


@cli.command()
@template_options
@config_option
def check(
    config_file: Path | None,
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
) -> None:
    """Say whether this machine could run each step of a job. No server is contacted.

    The exit status is 1 if some step could not run here.

    \b
    Examples:
      sqi-worker check job.yaml
      sqi-worker check --preset blender-batch-render
    """
    from sqi.cli.worker.check import can_run, step_report
    from sqi.model.matching.offer import make_offer

    config = load_worker_config(config_file, {})
    template = chosen_template(template_path, preset)
    checked = check_template(template, parameters)
    unset = ", ".join(checked.placeholders)
    if checked.job is None:
        raise InputError(f"the steps depend on {unset}; give each with -p NAME=VALUE")
    if unset:
        click.echo(f"note: no value was given for {unset}, so stand-ins were used", err=True)
    offer = make_offer(profile_from_scan(config, _scan(config, RealHost())))
    for step in checked.job.steps:
        for line in step_report(step, offer):
            click.echo(printable(line))
    sys.exit(0 if can_run(checked.job, offer) else 1)


@cli.command()
@config_option
@click.option("--dry-run", is_flag=True, help="Show the settings and tags, and do not connect.")
@click.option("--server", "server_url", metavar="URL[,URL]", help="Default: your local server.")
@click.option("--pin", "server_pin", metavar="sha256:HEX", help="The pin that the server printed.")
@click.option("--join-token", metavar="TOKEN", help="Safer in SQI_WORKER_JOIN_TOKEN.")
@click.option("--data-dir", metavar="DIR", help="Where the worker keeps its identity and work.")
@click.option("--name", help="The worker's name on the farm. Default: the host name.")
@click.option(
    "--exit-when-idle", metavar="TIME", help="Leave the farm after this long without a task: 5m."
)
@exit_with_parent_option
def start(
    config_file: Path | None, dry_run: bool, exit_with_parent: bool, **flags: str | None
) -> None:
    """Join a farm and run its tasks until stopped.

    \b
    Examples:
      sqi-worker start --dry-run
      sqi-worker start --server https://farm.example:8080 --pin sha256:HEX
    """
    config = load_worker_config(config_file, flags)
    if dry_run:
        config_file = config_file or find_config_file()
        click.echo(report.dry_run(config_file, config, _scan(config, RealHost())))
        return
    # Until the agent takes over. Without a handler, PID 1 of a container would not hear it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    start_logging(config.worker.log_level, config.worker.log_format)
    if exit_with_parent:
        interrupt_when_stdin_closes()

    from sqi.worker.agent import run_worker

    run_worker(config, lambda: load_worker_config(config_file, flags), drain=not exit_with_parent)


def _choose_host(root: Path | None, system: str | None) -> Host:
    system = system or current_system()
    if root is None and system == current_system():
        return RealHost()
    return ImageHost(root or Path("/"), system, os.environ)


def _scan(config: WorkerConfig, host: Host) -> Scan:
    scan = scan_worker(config, host)
    for warning in scan.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    return scan


for command in (desk.pause, desk.resume, desk.report_idleness, install, uninstall):
    cli.add_command(command)
complete_presets(cli)


def main() -> None:
    run_command(cli, "sqi-worker")
