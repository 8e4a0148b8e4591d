"""Telling a database's format, and bringing it up to this version."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from sqi import __version__
from sqi.errors import InputError, UnavailableError
from sqi.store.database import Database
from sqi.store.sqlite import SqliteDatabase, advice_if_full

_SMALLEST_DATABASE_BYTES = 512  # SQLite takes some shorter files for empty, and writes over them


def migrate(database: Database) -> None:
    """Apply every missing migration, in one transaction."""
    if isinstance(database, SqliteDatabase):
        read_format(database.path)
    config = _alembic_config()
    with database.writing() as connection:
        if revision := MigrationContext.configure(connection).get_current_revision():
            _refuse_if_newer(database.name, revision)
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def known_formats() -> list[str]:
    """Oldest first."""
    scripts = ScriptDirectory.from_config(_alembic_config()).walk_revisions()
    return [script.revision for script in scripts][::-1]


def read_format(path: Path) -> str | None:
    """None if there is no database yet. Refuses one that is unusable, and writes nothing."""
    try:
        size_bytes = path.stat().st_size
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check its permissions") from None
    if 0 < size_bytes < _SMALLEST_DATABASE_BYTES:
        raise _not_ours(path, "it is too short")
    # An ordinary connection would set the journal mode, and fold a crash's log into the file.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
            names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            if not names:
                return None
            if not {"alembic_version"} < names:
                raise _not_ours(path, "it holds another program's tables")
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.OperationalError as error:
        advice = advice_if_full(path) or "; check its permissions, and that its disk has room"
        raise UnavailableError(f"cannot read {path}: {error}{advice}") from None
    except sqlite3.DatabaseError as error:
        raise _not_ours(path, str(error)) from None
    if row is None:
        raise _not_ours(path, "it does not say its format")
    _refuse_if_newer(str(path), row[0])
    return str(row[0])


def _refuse_if_newer(name: str, revision: str) -> None:
    if revision not in known_formats():
        raise InputError(
            f"{name} was written by a newer sqi-server (format {revision}) and has "
            f"been left untouched; upgrade this one, which is version {__version__}"
        )


def _not_ours(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged, or no database of sqi-server ({cause}), and has been left untouched; "
        "restore a backup, or choose another --data-dir"
    )


def _alembic_config() -> Config:
    config = Config()
    scripts_dir = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts_dir).replace("%", "%%"))
    return config
