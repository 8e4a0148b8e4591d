import pytest

from sqi.store.database import Database
from sqi.store.migrate import migrate


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path / "sqi.db")
    migrate(database)
    yield database
    database.close()
