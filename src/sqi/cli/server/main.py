"""The `sqi-server` command."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from sqi import __version__
from sqi.cli.common import entry
from sqi.cli.server.backup import backup
from sqi.cli.server.copy_database import copy_database


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Run the server of a render farm.

    \b
    Examples:
      sqi-server serve --with-worker
      sqi-server backup /backups/sqi-monday
    """


@cli.command()
@click.option("--config", "config_file", type=Path, metavar="FILE", help="A settings file.")
@click.option("--data-dir", metavar="DIR", help="Where the database and tokens live.")
@click.option("--listen", metavar="HOST:PORT", help="The address.  [default: 127.0.0.1:8080]")
@click.option("--log-dir", metavar="DIR", help="Where task logs live.  [default: DATA_DIR/logs]")
@click.option(
    "--file-store", metavar="DIR|URL", help="Where uploads live.  [default: DATA_DIR/files]"
)
@click.option(
    "--tls/--no-tls", default=None, help="Force TLS, or plain HTTP.  [default: TLS beyond loopback]"
)
@click.option("--tls-cert", metavar="FILE", help="Your certificate chain.  [default: generated]")
@click.option("--tls-key", metavar="FILE", help="Its private key.")
@click.option("--tls-names", metavar="NAME[,NAME]", help="More names for a generated certificate.")
@click.option(
    "--database", metavar="URL", help="A postgresql:// URL.  [default: SQLite in DATA_DIR]"
)
@click.option("--with-worker", is_flag=True, help="Also run a worker on this machine.")
@entry.exit_with_parent_option
def serve(
    config_file: Path | None, with_worker: bool, exit_with_parent: bool, **flags: object
) -> None:
    """Serve the API and schedule tasks, until interrupted.

    \b
    Examples:
      sqi-server serve --with-worker
      sqi-server serve --data-dir /var/lib/sqi --listen 0.0.0.0:8080
    """
    from sqi.cli.server.own_worker import run_own_worker
    from sqi.server.config import load_server_config
    from sqi.server.serve import serve

    config = load_server_config(config_file, flags)
    entry.start_logging(config.log_level, config.log_format)
    # This machine's worker inherits the environment, and its tasks may print theirs.
    for variable in ("SQI_SERVER_WEBHOOK_URL", "SQI_SERVER_WEBHOOK_SECRET"):
        os.environ.pop(variable, None)
    if config.log_format == "json":
        os.environ.setdefault("SQI_WORKER_LOG_FORMAT", "json")  # it shares our stderr
    if exit_with_parent:
        entry.interrupt_when_stdin_closes()
    sys.exit(serve(config, partial(run_own_worker, config) if with_worker else None))


cli.add_command(backup)
cli.add_command(copy_database)


@cli.command("export-ca")
@click.option("--config", "config_file", type=Path, metavar="FILE", help="A settings file.")
@click.option("--data-dir", metavar="DIR", help="The server's data directory.")
def export_ca(config_file: Path | None, **flags: object) -> None:
    """Print the certificate of the farm's authority, for browsers and other clients.

    \b
    Example:
      sqi-server export-ca > farm-ca.pem
    """
    from sqi.connect.local import AUTHORITY_FILE
    from sqi.errors import InputError
    from sqi.server.config import load_server_config

    path = load_server_config(config_file, flags).data_dir / AUTHORITY_FILE
    try:
        click.echo(path.read_bytes(), nl=False)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. A server writes it when it starts with TLS; "
            "check --data-dir."
        ) from error


def main() -> None:
    entry.run_command(cli, "sqi-server")
