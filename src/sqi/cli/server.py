"""The `sqi-server` command."""

import sys
from functools import partial
from pathlib import Path

import click

from sqi import __version__
from sqi.cli import entry


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Run the server of a render farm."""


@cli.command()
@click.option("--config", "config_file", type=Path, metavar="FILE", help="A settings file.")
@click.option("--data-dir", metavar="DIR", help="Where the database and tokens live.")
@click.option("--listen", metavar="HOST:PORT", help="The address.  [default: 127.0.0.1:8080]")
@click.option("--log-dir", metavar="DIR", help="Where task logs live.  [default: DATA_DIR/logs]")
@click.option("--with-worker", is_flag=True, help="Also run a worker on this machine.")
@entry.exit_with_parent_option
def serve(
    config_file: Path | None, with_worker: bool, exit_with_parent: bool, **flags: object
) -> None:
    """Serve the API and schedule tasks, until interrupted.

    \b
    Examples:
      sqi-server serve --with-worker
      sqi-server serve --data-dir /var/lib/sqi
    """
    from sqi.cli.server_worker import run_own_worker
    from sqi.server.config import load_server_config
    from sqi.server.serve import serve

    config = load_server_config(config_file, flags)
    entry.start_logging(config.log_level)
    if exit_with_parent:
        entry.interrupt_when_stdin_closes()
    sys.exit(serve(config, partial(run_own_worker, config.data_dir) if with_worker else None))


def main() -> None:
    entry.run_command(cli, "sqi-server")


if __name__ == "__main__":
    main()
