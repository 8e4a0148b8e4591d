"""Bringing a database's schema up to this version."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from sqi import __version__
from sqi.errors import InputError
from sqi.store.database import Database


def migrate(database: Database) -> None:
    """Apply every missing migration, in one transaction."""
    config = Config()
    scripts_dir = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts_dir).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.writing() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision is not None and revision not in known:
            raise InputError(
                f"{database.name} was written by a newer sqi-server (format {revision}) and has "
                f"been left untouched; upgrade this one, which is version {__version__}"
            )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
