"""Ticks, questions and the log on the pages of jobs and tasks."""

import pytest
from playwright.sync_api import expect

from tests.support.farm import job_template, python_step
from tests.support.gates import waiting_for
from tests.support.web.tabs import submit_waiting

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def test_a_tick_that_a_filter_hides_stays_in_sight_and_in_the_question(page, farm):
    job_id = submit_waiting(farm, "Forest")
    page.goto("/jobs")
    page.get_by_label("Tick Forest").check()
    page.get_by_label("Search").fill("nothing like it")
    expect(page.locator("#jobs")).to_contain_text("No job matches")
    expect(page.get_by_label("Tick Forest")).to_be_visible()
    expect(page.locator("[data-tick-count]")).to_have_text("1 ticked")
    page.get_by_role("button", name="Cancel", exact=True).click()
    expect(page.locator("#question")).to_contain_text("Forest: 0 tasks running, 3 waiting")
    page.get_by_role("button", name="Go back").click()
    assert farm.get(f"/jobs/{job_id}")["status"] == "pending"


def test_a_log_that_is_read_outlasts_a_retry_and_gives_way_to_run_again(tab, page, farm, tmp_path):
    gate, marker = tmp_path / "gate", tmp_path / "tried"
    code = (
        f"import os\nif os.path.exists({str(marker)!r}): print('all is well'); exit()\n"
        f"open({str(marker)!r}, 'w')\n"
        "for n in range(300): print('sample', n)\n"
        "print('\\x1b[31merror:\\x1b[0m bark')\n"
        f"{waiting_for(gate)}print('error: bark again'); exit(1)"
    )
    job_id = farm.submit(job_template(python_step(code)), retry_delay_seconds=0)
    farm.wait_for_log(f"{job_id}.0.0", "bark")
    page.goto(f"/tasks/{job_id}.0.0?q=error: bark")
    log, search = page.locator("#log"), page.get_by_label("Search the log")
    expect(page.locator("#match-count")).to_contain_text("1 matching line.")
    page.wait_for_function("() => document.getElementById('log').scrollTop > 0")
    log.evaluate("log => log.scrollTop = 300")
    search.fill("half a wor")
    gate.touch()
    expect(page.locator("#earlier-attempt")).to_contain_text("attempt 2: succeeded")
    expect(page.locator("#match-count")).to_contain_text("2 matching lines.")
    expect(search).to_have_value("half a wor")
    expect(search).to_be_focused()
    assert log.evaluate("log => log.scrollTop") == 300

    page.locator(".matches a").first.click()
    expect(log.locator("mark")).to_have_text(["error: bark"] * 2)
    expect(log.locator("mark").first).to_be_in_viewport()
    assert log.text_content().startswith("sample 295\n")

    page.get_by_role("button", name="Run again").click()
    page.get_by_role("button", name="Go back").click()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert "attempt=" in page.url
    page.reload()  # or the next click would count as the second half of a double click
    tab.press("Run again", answer="1 task queued again")
    expect(page.locator("#log-card h2")).to_contain_text("attempt 3")
    expect(log).to_have_text("all is well")
