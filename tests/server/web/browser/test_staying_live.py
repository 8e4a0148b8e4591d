"""What a refresh must keep, and what happens while the server is away."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.farm import job_template, kill_tree, python_step
from tests.support.gates import waiting_for
from tests.support.web.tabs import fill_number, submit_waiting

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


def test_a_refresh_keeps_scroll_ticks_focus_typed_text_and_selected_text(page, farm):
    ids = [submit_waiting(farm, f"Shot {number}") for number in range(8)]
    page.set_viewport_size({"width": 1280, "height": 300})
    page.goto("/jobs")
    page.get_by_label("Tick Shot 2").check()
    page.get_by_label("New priority").press_sequentially("7")
    name = page.get_by_role("link", name="Shot 3")
    name.scroll_into_view_if_needed()
    top = name.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    submit_waiting(farm, "Newcomer")
    expect(page.get_by_role("link", name="Newcomer")).to_be_attached()
    assert name.bounding_box()["y"] == pytest.approx(top, abs=1)
    expect(page.get_by_label("Tick Shot 2")).to_be_checked()
    expect(page.locator("tbody :checked")).to_have_count(1)
    page.keyboard.type("5")
    expect(page.get_by_label("New priority")).to_have_value("75")

    name.select_text()
    farm.api.post(f"/jobs/{ids[3]}/cancel").raise_for_status()
    expect(page.locator(f"#job-{ids[3]} .state")).to_contain_text("canceled")
    assert page.evaluate("getSelection().toString()") == "Shot 3"


def test_the_grid_stays_on_a_step_whose_frames_are_ticked(page, farm, tmp_path):
    first = python_step(waiting_for(tmp_path / "first"), "First", frames="1")
    second = python_step(
        waiting_for(tmp_path / "never"), "Second", dependencies=[{"dependsOn": "First"}]
    )
    page.goto(f"/jobs/{farm.submit(job_template(first, second))}")
    expect(page.locator("#step-1")).to_contain_text("after First")
    page.get_by_label("Tick 1").check()
    (tmp_path / "first").touch()
    expect(page.locator("#step-1 .state")).to_contain_text("running")
    assert page.locator("#frames h2").text_content() == "Frames of First"
    expect(page.get_by_label("Tick 1")).to_be_checked()


def test_a_job_that_has_completed_shows_its_largest_step(page, farm):
    steps = python_step("pass", "Cache"), python_step("pass", "Render", frames="1-2")
    job_id = farm.submit(job_template(*steps))
    farm.wait_for_job(job_id)
    page.goto(f"/jobs/{job_id}")
    expect(page.locator("#frames h2")).to_have_text("Frames of Render")


def test_a_saved_field_follows_later_changes_by_others(tab, page, farm):
    job_id = submit_waiting(farm, "Shared")
    page.goto(f"/jobs/{job_id}")
    fill_number(page.get_by_label("Priority"), 70)
    tab.press("Set priority", answer="priority 70")
    expect(page.get_by_label("Priority")).to_have_attribute("value", "70")
    farm.api.patch(f"/jobs/{job_id}", json={"priority": 90}).raise_for_status()
    expect(page.get_by_label("Priority")).to_have_value("90")


def test_the_page_says_when_the_server_is_unreachable_and_recovers(tab, page, farm):
    submit_waiting(farm, "Before")
    page.goto("/jobs")
    page.get_by_label("Tick Before").check()
    banner = page.locator("#offline")
    expect(banner).to_be_hidden()

    tab.expected_errors = ["net::ERR_"]
    if farm.database_url:  # the restarted server answers 503 until it is the leader
        tab.expected_errors.append("status of 503")
    kill_tree(farm.server)
    try:
        expect(banner).to_contain_text("unreachable")
        expect(banner).to_be_visible()
        tab.press("Pause", answer="did not confirm")
    finally:
        farm.start_server()
    submit_waiting(farm, "After")
    expect(banner).to_be_hidden()
    expect(page.get_by_role("link", name="After")).to_be_visible()
    expect(page.get_by_label("Tick Before")).to_be_checked()
    assert tab.load_count == 1
    farm.wait_for_worker("worker")


def test_a_refresh_that_the_server_fails_leaves_the_page_with_a_banner(tab, page, farm):
    submit_waiting(farm, "Before")
    page.goto("/jobs")
    tab.expected_errors = ["status of 500"]
    page.route("/jobs", lambda route: route.fulfill(status=500, body="Internal Server Error"))
    tab.refresh()
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#offline")).to_contain_text("error 500")
    expect(page.get_by_role("link", name="Before")).to_be_visible()
    page.unroute("/jobs")
    tab.refresh()
    expect(page.locator("#offline")).to_be_hidden()


@pytest.mark.sqlite_only  # on PostgreSQL a frozen server may lose its lease
def test_a_button_shows_that_it_waits_for_a_frozen_server(page, farm):
    job_id = submit_waiting(farm, "Patient")
    page.goto(f"/jobs/{job_id}")
    button = page.get_by_role("button", name="Pause")
    farm.server.send_signal(signal.SIGSTOP)
    try:
        button.click()
        expect(button).to_have_attribute("aria-busy", "true")
        expect(button).to_have_css("cursor", "progress")
        expect(page.locator("#offline")).to_contain_text("slow to answer")
    finally:
        farm.server.send_signal(signal.SIGCONT)
    expect(page.locator("#toast")).to_contain_text("1 job paused")
    expect(page.locator("[aria-busy], #offline:visible")).to_have_count(0)


def test_a_wrong_address_gets_plain_words_and_a_way_on(tab, page):
    tab.expected_errors = ["status of 4"]
    for path, words in {
        "/jobs?status=bogus": "status=bogus, which this page cannot use",
        "/jobs/0123abcd": "0123abcd",
        "/nowhere": "no page at /nowhere",
    }.items():
        assert not page.goto(path).ok
        expect(page.locator("#notice")).to_contain_text(words)
        expect(page.locator("#notice")).not_to_contain_text("[")
        page.get_by_role("navigation").get_by_role("link", name="Workers").click()
        expect(page.locator("h1")).to_have_text("Workers")
