"""The `sqi-server backup` command."""

import shlex
from pathlib import Path

import click

from sqi.errors import InputError, SqiError


@click.command()
@click.argument("destination", type=Path, metavar="DEST")
@click.option("--config", "config_file", type=Path, metavar="FILE", help="The server's settings.")
@click.option("--data-dir", metavar="DIR", help="The data directory to copy.")
@click.option("--log-dir", metavar="DIR", help="Where task logs live.  [default: DATA_DIR/logs]")
@click.option(
    "--file-store", metavar="DIR|URL", help="Where uploads live.  [default: DATA_DIR/files]"
)
@click.option("--no-files", is_flag=True, help="Leave uploaded files and stored outputs out.")
@click.option("--no-logs", is_flag=True, help="Leave task logs out.")
def backup(
    destination: Path, config_file: Path | None, no_logs: bool, no_files: bool, **flags: object
) -> None:
    """Copy the farm's data to the new folder DEST, even while the server runs.

    DEST is itself a data directory: to restore, serve it or a copy of it.

    \b
    Examples:
      sqi-server backup /backups/sqi-monday
      sqi-server serve --data-dir /backups/sqi-monday
    """
    from sqi.server.config import load_server_config
    from sqi.server.data.backup import back_up

    config = load_server_config(config_file, flags)
    if config.database:
        raise InputError(
            "this farm is in PostgreSQL; back it up with pg_dump, "
            "and copy its log folder and its file store"
        )
    made = back_up(config, destination, with_logs=not no_logs, with_files=not no_files)
    logs = "without task logs" if no_logs else f"with {made.log_count:,} task log(s)"
    click.echo(f"Backed up {config.data_dir} to {destination}, {logs}.")
    click.echo(f"To restore: sqi-server serve --data-dir {shlex.quote(str(destination))}")
    if lost := made.lost_keys:
        raise SqiError(
            f"{config.file_store_place} has lost {len(lost):,} pack(s), such as {lost[0]}, and so "
            "the backup lacks them too. All else is in it; keep your earlier backups"
        )
