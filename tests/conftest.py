import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.farm import Farm
from tests.support.hosts.images import Image
from tests.support.postgres import Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell starts its background jobs with SIGINT ignored, and our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """Keep each test away from the user's own configuration, server and tokens."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("SQI_", "XDG_")) and not name.startswith("SQI_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    # Otherwise each process that a test starts would compile the whole package again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return home


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="put every farm on PostgreSQL")


def pytest_runtest_setup(item):
    if item.config.getoption("postgres") and item.get_closest_marker("sqlite_only"):
        pytest.skip("it concerns SQLite's file")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def database_of_farms(request):
    if request.config.getoption("postgres"):
        Farm.new_database_url = request.getfixturevalue("postgres").create_database


@pytest.fixture
def idle_farm(tmp_path):
    """A farm with nothing started yet."""
    with Farm(tmp_path) as farm:
        yield farm


@pytest.fixture
def farm(idle_farm):
    """A farm whose server runs, without workers."""
    idle_farm.start_server()
    return idle_farm


@pytest.fixture
def image(tmp_path):
    """An empty disk image for detection to read."""
    return Image(tmp_path / "image")
