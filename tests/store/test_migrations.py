import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from sqi.errors import InputError
from sqi.store.migrate import migrate
from sqi.store.schema import metadata


def test_migrations_build_the_schema_and_may_be_repeated(database):
    migrate(database)
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_newer_format_is_refused(database):
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match=r"newer sqi-server \(format 9999\)"):
        migrate(database)
