import pytest

from sqi.store.migrate import migrate
from sqi.store.sqlite import SqliteDatabase


@pytest.fixture
def database(tmp_path):
    database = SqliteDatabase(tmp_path / "sqi.db")
    migrate(database)
    yield database
    database.close()
