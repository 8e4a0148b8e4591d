"""Editing a job, and acting on all that match, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.web.tabs import submit_waiting

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def test_an_edit_outlasts_an_error_and_a_reload_and_back_does_not_repeat_it(tab, page, farm):
    tab.expected_errors = ["status of 400"]
    job_id = submit_waiting(farm, "Shot")
    path, limit = f"/jobs/{job_id}", page.get_by_label("Time limit")
    page.goto(path)
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Project").fill("ads")
    page.get_by_text("Time limits and retries").click()
    limit.fill("30")
    page.get_by_text("Time limits and retries").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".field-error")).to_be_in_viewport()  # its fold has opened

    farm.api.patch(path, json={"priority": 90}).raise_for_status()
    page.reload()
    expect(limit).to_have_value("30")
    limit.fill("30 min")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#toast")).to_contain_text("The changes are saved.")
    job = farm.get(path)
    assert (job["project"], job["timeout_seconds"], job["priority"]) == ("ads", 1800, 90)

    farm.api.patch(path, json={"project": "theirs"}).raise_for_status()
    page.go_back()
    expect(page.get_by_label("Project")).to_have_value("theirs")


def test_a_yes_covers_only_the_jobs_that_the_question_counted(page, farm):
    counted = [submit_waiting(farm, f"Shot {number}") for number in range(2)]
    other = submit_waiting(farm, "Cache")
    page.goto("/jobs")
    page.get_by_label("Search").fill("shot")
    page.get_by_label("All that match").check()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#question")).to_contain_text("Pause 2 jobs?")
    late = submit_waiting(farm, "Shot 3")
    page.get_by_role("button", name="Pause 2 jobs").click()
    expect(page.locator("#toast")).to_contain_text("2 jobs paused.")
    statuses = [farm.get(f"/jobs/{it}")["status"] for it in (*counted, other, late)]
    assert statuses == ["paused", "paused", "pending", "pending"]
    expect(page.get_by_label("All that match")).not_to_be_checked()
