"""One farm and one Chromium for all browser tests. Each test gets a new, watched browser tab."""

import pytest
from playwright.sync_api import expect, sync_playwright

from examples.demo.chromium_flags import OFFLINE_FLAGS
from tests.support.farm import TERMINAL, TIMEOUT_S, Farm, kill_tree
from tests.support.programs import require_program
from tests.support.tabs import Tab

# Maya is turned off in case this machine has it.
WORKER_CONFIG = "{hardware: {cpu_count: 2}, capabilities: {disable: [maya]}}"


@pytest.fixture(scope="package")
def chromium():
    program = require_program("chromium")
    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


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
def stranger(chromium, farm):
    """A tab that is not signed in. A console error or a request elsewhere fails the test."""
    with chromium.new_context(base_url=farm.url) as context:
        context.set_default_timeout(TIMEOUT_S * 1000)
        tab = Tab(context.new_page(), farm.url)
        yield tab
        assert tab.faults() == []


@pytest.fixture
def tab(stranger, farm):
    """A tab that is signed in as the admin."""
    stranger.page.request.post("/sign-in", form={"token": farm.admin_token})
    return stranger


@pytest.fixture
def page(tab):
    return tab.page
