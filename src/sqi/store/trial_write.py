"""Finding out whether a database that failed takes writes again."""

import sqlalchemy as sa

from sqi.store.database import Database
from sqi.store.schema import shared_values

_NAME = "trial write"
# More than an ordinary commit, so that the last free block of a disk does not pass for room.
_TRIAL_BYTES = 256 * 1024


def try_writing(database: Database) -> None:
    """Commit a large dummy row and delete it. Raises UnavailableError if either fails."""
    removal = sa.delete(shared_values).filter_by(name=_NAME)
    with database.writing() as connection:
        connection.execute(removal)
        connection.execute(sa.insert(shared_values), {"name": _NAME, "value": "0" * _TRIAL_BYTES})
    with database.writing() as connection:
        connection.execute(removal)
