"""A farm that is used only through nginx, set up as the manual says."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.farm import job_template, kill_tree, python_step
from tests.support.gates import waiting_for
from tests.support.web.nginx import tls_proxy
from tests.support.web.tabs import fill_number, watched_tab

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def large_template(gate):
    """Larger than the megabyte that nginx accepts by default."""
    step = python_step(f"print('begun')\n{waiting_for(gate)}print('ended')")
    padding = {"type": "TEXT", "data": "x" * 60_000}
    step["script"]["embeddedFiles"] += [{"name": f"Pad{n}", **padding} for n in range(40)]
    return job_template(step, name="Large")


def test_pages_commands_and_workers_work_through_nginx(browser, idle_farm, tmp_path):
    farm, folder = idle_farm, tmp_path / "nginx"
    folder.mkdir()
    farm.start_server()
    trust = {"SSL_CERT_FILE": str(folder / "ca.pem")}
    with (
        tls_proxy(folder, farm.url) as url,
        watched_tab(browser, url, ignore_https_errors=True) as tab,
    ):
        page = tab.page
        page.goto("/jobs")
        page.get_by_label("Token").fill(farm.admin_token)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{url}/jobs")
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)

        farm.sqi("login", url, stdin=farm.admin_token, env=trust)
        created = farm.sqi("tokens", "create", "--role", "viewer", "--name", "ann", env=trust)
        assert f"sqi login {url}" in created.stdout + created.stderr
        farm.start_worker(url=url, env=trust)
        template = farm.write_template(large_template(tmp_path / "go"))
        assert template.stat().st_size > 2 * 2**20
        farm.sqi("submit", template, env=trust)
        page.get_by_role("link", name="Large").click()  # a refresh has brought it
        expect(page.locator("h1")).to_contain_text("Large")
        fill_number(page.get_by_label("Priority"), 70)
        tab.press("Set priority", answer="priority 70")
        (job,) = farm.get("/jobs")["items"]
        assert job["priority"] == 70

        page.context.clear_cookies()
        tab.expected_errors = ["status of 401"]
        (link,) = re.findall(r"http\S+", farm.sqi("ui", "--no-browser", env=trust).stdout)
        assert link.startswith(f"{url}/sign-in?code=")
        page.goto(link)
        expect(page).to_have_url(f"{url}/")

        page.goto(f"/tasks/{farm.tasks(job['id'])[0]['id']}")
        expect(page.locator("#log")).to_contain_text("begun")
        tab.expected_errors += ["status of 502", "status of 503"]
        kill_tree(farm.server)
        expect(page.locator("#offline")).to_contain_text("unreachable")
        assert page.evaluate("fetch('/healthz').then(it => it.status)") == 502
        assert "502" in farm.sqi("jobs", env=trust, expect=1).stderr
        farm.start_server()
        expect(page.locator("#offline")).to_be_hidden()
        (tmp_path / "go").touch()
        expect(page.locator("#log")).to_contain_text("ended")
        farm.wait_for_job(job["id"])
        assert "ended" in farm.sqi("logs", job["id"], env=trust).stdout
