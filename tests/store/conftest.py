from contextlib import closing

import pytest

from sqi.store.migrate import migrate
from sqi.store.postgres import PostgresDatabase
from sqi.store.sqlite import SqliteDatabase


@pytest.fixture
def sqlite_database(tmp_path):
    with closing(SqliteDatabase(tmp_path / "sqi.db")) as database:
        migrate(database)
        yield database


@pytest.fixture
def postgres_database(postgres):
    with closing(PostgresDatabase(postgres.create_database(), timeout_s=1)) as database:
        migrate(database)
        yield database


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.process)])
def database(request):
    return request.getfixturevalue(f"{request.param}_database")
