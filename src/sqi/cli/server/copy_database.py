"""The `sqi-server copy-database` command."""

from contextlib import closing
from pathlib import Path

import click

from sqi.errors import InputError, SqiError

# Reading a large table from SQLite may leave PostgreSQL's transaction idle for a while.
_TIMEOUT_S = 60


@click.command("copy-database")
@click.option("--config", "config_file", type=Path, metavar="FILE", help="The server's settings.")
@click.option("--data-dir", metavar="DIR", help="The data directory that holds the SQLite farm.")
@click.option("--database", "--to", metavar="URL", help="The new, empty PostgreSQL database.")
def copy_database(config_file: Path | None, **flags: object) -> None:
    """Copy a farm from SQLite to PostgreSQL. Stop its server first; workers may keep rendering.

    The SQLite database is left as it is. Task logs and the file store stay where they are.

    \b
    Examples:
      sqi-server copy-database --data-dir /var/lib/sqi --database postgresql://sqi@db/sqi
    """
    from sqi.server.config import load_server_config
    from sqi.server.data.directory import lock_data_dir
    from sqi.store.postgres import PostgresDatabase
    from sqi.store.sqlite import DATABASE_FILE
    from sqi.store.transfer import copy_farm

    config = load_server_config(config_file, flags)
    source = config.data_dir / DATABASE_FILE
    if not config.database:
        raise InputError("name the new database with --database postgresql://USER@HOST/NAME")
    if not source.is_file():
        raise InputError(f"there is no database in {config.data_dir}; give the server's --data-dir")
    with (
        lock_data_dir(config.data_dir),
        closing(PostgresDatabase(config.database, _TIMEOUT_S)) as target,
    ):
        try:
            counts = copy_farm(source, target)
        except OSError as error:
            raise SqiError(
                f"cannot make a working copy of {source}: {error.strerror}; "
                "set TMPDIR to a folder with room for it"
            ) from None
    for table, count in counts.items():
        click.echo(f"{table:<16}{count:>12,}")
    click.echo(f"Copied {source} to {target.name}, and checked these counts of rows.")
    click.echo("Start the server again as before, adding --database.")
