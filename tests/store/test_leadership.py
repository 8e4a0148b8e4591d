import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sqi.errors import UnavailableError
from sqi.store.leadership import Candidate, elect, renew, resign
from sqi.store.migrate import migrate
from sqi.store.postgres import DeposedError, PostgresDatabase
from sqi.store.shared_values import provide_value

ASH, ELM = Candidate("ash", "http://ash", ""), Candidate("elm", "http://elm", "")


def test_servers_that_start_at_once_agree_on_shared_values_and_the_leader(postgres):
    url = postgres.create_database()

    def start(number):
        with closing(PostgresDatabase(url, timeout_s=30)) as database:
            value = provide_value(database, "made by", lambda: str(number))
            candidate = Candidate(str(number), f"http://{number}", "")
            return value, elect(database, candidate, 30) or elect(database, candidate, 30)

    with closing(PostgresDatabase(url, timeout_s=30)) as database:
        migrate(database)  # Alembic is not safe in threads; the failover test races processes
    with ThreadPoolExecutor(6) as threads:
        assert len(set(threads.map(start, range(6)))) == 1


def test_a_deposed_leader_can_commit_nothing(postgres_database):
    old = postgres_database.fenced(elect(postgres_database, ASH, 30).epoch)
    renew(old)
    assert elect(postgres_database, ELM, 30).server == ASH
    new = postgres_database.fenced(elect(postgres_database, ELM, timeout_s=0).epoch)
    with pytest.raises(DeposedError):
        provide_value(old, "writer", lambda: "old")
    assert provide_value(new, "writer", lambda: "new") == "new"


def test_a_leader_frozen_in_a_transaction_is_cut_off_and_its_write_undone(postgres_database):
    old = postgres_database.fenced(elect(postgres_database, ASH, 30).epoch)

    def take_over_meanwhile():
        time.sleep(0.01)
        assert elect(postgres_database, ELM, timeout_s=0).server == ELM
        return "old"

    with pytest.raises(UnavailableError):
        provide_value(old, "writer", take_over_meanwhile)
    assert provide_value(postgres_database, "writer", lambda: "nobody") == "nobody"


def test_the_office_is_open_at_once_after_resigning_and_to_its_restarted_holder(postgres_database):
    first = elect(postgres_database, ASH, 30)
    second = elect(postgres_database, ASH, 30)
    assert second.epoch > first.epoch
    resign(postgres_database.fenced(second.epoch))
    assert elect(postgres_database, ELM, 30).server == ELM


@pytest.mark.parametrize("timeout_s", [300, 100 * 86400])
def test_a_long_leader_timeout_still_lets_connections_open(postgres, timeout_s):
    with closing(PostgresDatabase(postgres.create_database(), timeout_s)) as database:
        migrate(database)
        assert elect(database, ASH, timeout_s).server == ASH
