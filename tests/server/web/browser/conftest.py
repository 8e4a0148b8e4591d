"""One farm for all browser tests. Each gets a new, watched tab in Chromium, and one in Firefox."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.farm import TERMINAL, TIMEOUT_S, Farm, kill_tree
from tests.support.web.browsers import launch_chromium, launch_firefox
from tests.support.web.tabs import watched_tab

# Maya is turned off in case this machine has it.
WORKER_CONFIG = "{hardware: {cpu_count: 2}, capabilities: {disable: [maya]}}"


@pytest.fixture(
    scope="package",
    params=[
        pytest.param(launch_chromium, id="chromium"),
        pytest.param(launch_firefox, id="firefox", marks=pytest.mark.slow),
    ],
)
def browser(request):
    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright, request.param(playwright) as browser:
        yield browser


@pytest.fixture(scope="package")
def browser_farm(tmp_path_factory):
    root = tmp_path_factory.mktemp("farm")
    with Farm(root, env={"HOME": str(root)}) as farm:
        farm.start_server()
        farm.start_worker(config=WORKER_CONFIG)
        yield farm


@pytest.fixture
def farm(browser_farm):
    """Afterwards it is as before: one worker, and no jobs."""
    farm = browser_farm
    yield farm
    for job in farm.get("/jobs", limit=100)["items"]:
        if job["status"] not in TERMINAL:
            farm.api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
        farm.api.delete(f"/jobs/{job['id']}").raise_for_status()
    for name in farm.workers.keys() - {"worker"}:
        kill_tree(farm.workers.pop(name))
        worker = farm.wait_for_worker(name, "offline")
        farm.api.delete(f"/workers/{worker['id']}").raise_for_status()


@pytest.fixture
def stranger(browser, farm):
    """A tab that is not signed in. A console error or a request elsewhere fails the test."""
    with watched_tab(browser, farm.url) as tab:
        yield tab


@pytest.fixture
def tab(stranger, farm):
    """A tab that is signed in as the admin."""
    stranger.page.request.post("/sign-in", form={"token": farm.admin_token})
    return stranger


@pytest.fixture
def page(tab):
    return tab.page


def pytest_collection_modifyitems(items):
    """Firefox takes a quarter of an hour over every form, so it gets only the other tests."""
    items[:] = [it for it in items if not ("test_every_form" in it.nodeid and "firefox" in it.name)]
