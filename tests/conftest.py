import gc
import os
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.farm import Farm, command_path
from tests.support.hosts.images import Image
from tests.support.marks import require_mark
from tests.support.postgres import Postgres
from tests.support.preloader import Preloader
from tests.support.shared_server import SharedServer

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

PRELOADED = {
    command_path("sqi"): ["sqi.cli.user.main", "sqi.client", "httpcore", "rich.progress"],
    command_path("sqi-server"): ["sqi.cli.server.main", "sqi.server.serve", "uvloop"],
    command_path("sqi-worker"): ["sqi.cli.worker.main", "sqi.worker.agent"],
}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="put every farm on PostgreSQL")
    parser.addoption("--no-preload", action="store_true", help="start every command afresh")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make many objects and no garbage, so searching them only costs time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Short tests go last, where they keep the cores busy while the last long ones wait."""
    items.sort(key=lambda item: not item.get_closest_marker("process"))


def pytest_runtest_setup(item):
    if item.config.getoption("postgres") and item.get_closest_marker("sqlite_only"):
        pytest.skip("it concerns SQLite's file")


@pytest.fixture(scope="session", autouse=True)
def homes(tmp_path_factory):
    """Keep all tests and fixtures away from the user's own configuration, server and tokens."""
    folder = tmp_path_factory.mktemp("homes")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SQI_", "XDG_")) and not name.startswith("SQI_TEST_"):
                patch.delenv(name)
        patch.setenv("HOME", tempfile.mkdtemp(dir=folder))
        # Otherwise each process that a test starts would compile the whole package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield folder


@pytest.fixture(autouse=True)
def private_home(homes, monkeypatch):
    home = tempfile.mkdtemp(dir=homes)  # pytest's `mktemp` gets slower with each folder
    monkeypatch.setenv("HOME", home)
    return Path(home)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def farm_defaults(request, homes):
    """Where every farm gets its database, and how it starts its commands."""
    postgres = request.getfixturevalue("postgres") if request.config.getoption("postgres") else None

    def new_database_url():
        require_mark("farm", "makes a farm")
        return postgres.create_database() if postgres else ""

    Farm.new_database_url = new_database_url
    with Preloader({} if request.config.getoption("no_preload") else PRELOADED) as Farm.preloader:
        yield


@pytest.fixture
def idle_farm(tmp_path):
    """A farm with nothing started yet."""
    with Farm(tmp_path) as farm:
        yield farm


@pytest.fixture(scope="session")
def shared_server(farm_defaults, tmp_path_factory):
    with closing(SharedServer(lambda: tmp_path_factory.mktemp("server"))) as server:
        yield server


@pytest.fixture
def farm(request, shared_server, tmp_path):
    """A farm whose server runs, without jobs or workers."""
    if request.node.get_closest_marker("own_server"):
        with Farm(tmp_path) as farm:
            farm.start_server()
            yield farm
    else:
        with shared_server.farm_in(tmp_path) as farm:
            yield farm


@pytest.fixture(scope="module")
def module_farm(tmp_path_factory):
    """A farm for all tests of a module, with nothing started yet. Its folder is its home."""
    root = tmp_path_factory.mktemp("farm")
    with Farm(root, env={"HOME": str(root)}) as farm:
        yield farm


@pytest.fixture
def image(tmp_path):
    """An empty disk image for detection to read."""
    return Image(tmp_path / "image")
