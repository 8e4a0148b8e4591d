"""Filters, actions on several jobs, settings, and the keyboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.farm import job_template, python_step, wait_until
from tests.support.web.tabs import submit_waiting

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def test_filters_and_sorting_live_in_the_url(page, farm):
    for name, owner in [
        ("Forest b", "fx"),
        ("Forest a", "fx"),
        ("Forest c", "comp"),
        ("Sea", "fx"),
    ]:
        submit_waiting(farm, name, owner=owner)
    page.goto("/jobs")
    names = page.locator("tbody .name")
    page.get_by_label("Search").press_sequentially("forest")
    expect(names).to_have_count(3)
    page.get_by_label("Owner").fill("fx")
    expect(names).to_have_count(2)
    expect(page).to_have_url("/jobs?q=forest&owner=fx")
    page.get_by_role("link", name="Job", exact=True).click()
    page.get_by_role("link", name="Job ↑").click()
    expect(page).to_have_url(re.compile("order=desc"))
    page.reload()
    expect(names).to_have_text(["Forest b", "Forest a"])
    expect(page.get_by_label("Search")).to_have_value("forest")

    page.get_by_label("Status").select_option("failed")
    page.get_by_role("link", name="Clear the filters").click()
    expect(names).to_have_count(4)


def test_several_jobs_are_changed_at_once(tab, page, farm):
    ids = [submit_waiting(farm, f"Shot {number}") for number in range(4)]

    def values(key):
        return [farm.get(f"/jobs/{job_id}")[key] for job_id in ids]

    def tick_three():
        expect(page.locator("[data-tick-count]")).to_have_text("None ticked")
        page.get_by_label("Tick Shot 0").click()
        page.get_by_label("Tick Shot 2").click(modifiers=["Shift"])
        expect(page.locator("[data-tick-count]")).to_have_text("3 ticked")

    page.goto("/jobs")
    tick_three()
    tab.press("Pause", answer="3 jobs paused")
    assert values("status") == ["paused"] * 3 + ["pending"]
    tick_three()
    tab.press("Resume", answer="3 jobs resumed")
    tick_three()
    page.get_by_label("New priority").fill("80")
    tab.press("Set priority", answer="3 jobs set to priority 80")
    assert values("priority") == [80, 80, 80, 50]
    page.get_by_label("Tick all").check()
    tab.press("Cancel", question="Cancel 4 jobs?", answer="4 jobs canceled")
    expect(page.locator("tbody .state.canceled")).to_have_count(4)
    page.get_by_label("Tick all").check()
    tab.press("Retry", answer="4 jobs retried")
    assert values("status") == ["pending"] * 4


def test_queues_and_pools_are_added_changed_and_deleted(tab, page, farm):
    page.goto("/settings")
    page.get_by_label("New queue").fill("overnight")
    tab.press("Add queue", answer="overnight is added")
    queue = page.locator("#queues .record", has_text="overnight")
    queue.get_by_label("Task cap").fill("12")
    tab.press("Save", queue, answer="is saved")
    tab.press("Pause", queue, answer="is paused")
    saved = farm.get(f"/queues/{queue.locator('[name=id]').first.input_value()}")
    assert (saved["max_concurrent_tasks"], saved["paused"]) == (12, True)
    tab.press("Delete", queue, question="overnight", answer="is deleted")
    expect(queue).to_have_count(0)

    page.get_by_label("New pool").fill("arnold")
    page.locator("#new-pool").get_by_label("Seats").fill("5")
    tab.press("Add pool", answer="arnold is added")
    pool = page.locator("#pools .record", has_text="arnold")
    pool.get_by_label("Counted per").select_option("host")
    tab.press("Save", pool, answer="is saved")
    saved = farm.get(f"/usage-pools/{pool.locator('[name=id]').first.input_value()}")
    assert (saved["max_concurrent"], saved["counted_per"]) == (5, "host")
    tab.press("Delete", pool, question="arnold", answer="is deleted")
    expect(pool).to_have_count(0)


def test_a_token_is_shown_once_and_works_until_it_is_revoked(tab, page, farm):
    page.goto("/settings")
    page.get_by_label("New token").fill("layout")
    page.get_by_role("button", name="Make token").click()
    shown = page.locator("#tokens .secret")
    secret = shown.locator(".copy").first.text_content()

    page.keyboard.press("Escape")
    page.get_by_label("Name of the join token").fill("rack 4")
    page.get_by_role("button", name="Make a join token").click()
    command = f"sqi-worker start --server {farm.url}"
    expect(page.locator("#add-worker .secret")).to_contain_text(command)
    tab.press("Copy", shown.locator(".copyable").first, answer="Copied")
    form = page.locator("#new-token").bounding_box()
    assert shown.bounding_box()["y"] >= form["y"] + form["height"] - 1  # it does not cover it
    page.get_by_label("Name of the join token").press("ControlOrMeta+v")
    expect(page.get_by_label("Name of the join token")).to_have_value(secret)

    shown.get_by_role("button", name="Done").click()
    expect(page.locator("body")).not_to_contain_text(secret)
    with farm.client(secret) as client:
        assert client.get("/jobs").status_code == 200
        tab.press("Revoke", page.locator("#tokens .record", has_text="layout"), answer="revoked")
        assert client.get("/jobs").status_code == 401


def test_a_job_is_found_and_paused_with_the_keyboard_alone(page, farm):
    job_id = submit_waiting(farm, "By keys")

    def tab_to(target):
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("it => it === document.activeElement"):
                assert target.evaluate("it => getComputedStyle(it).outlineStyle") == "solid"
                return
        pytest.fail(f"Tab does not reach {target}")

    page.goto("/")
    tab_to(page.get_by_role("link", name="Jobs", exact=True))
    page.keyboard.press("Enter")
    page.wait_for_url("/jobs")
    tab_to(page.get_by_role("link", name="Skip to the content"))
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Search")).to_be_focused()
    tab_to(page.get_by_role("link", name="By keys"))
    page.keyboard.press("Enter")
    page.wait_for_url(f"/jobs/{job_id}")
    tab_to(page.get_by_role("button", name="Pause"))
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    expect(page.get_by_role("button", name="Pause")).to_be_focused()
    assert farm.get(f"/jobs/{job_id}")["status"] == "paused"


def test_going_back_never_moves_a_tick_to_another_job(page, farm):
    for name in ("Shot A", "Shot B", "Shot C"):
        submit_waiting(farm, name)
    page.goto("/jobs")
    page.get_by_label("Tick Shot B").check()
    page.get_by_role("link", name="Shot B").click()
    expect(page.locator("h1")).to_contain_text("Shot B")
    submit_waiting(farm, "Shot D")
    page.go_back()
    expect(page.get_by_label("Tick Shot D")).to_be_attached()
    ticked = page.locator("tbody :checked").evaluate_all("all => all.map(it => it.ariaLabel)")
    assert ticked in ([], ["Tick Shot B"])


def test_tiles_and_see_why_lead_to_what_they_name(page, farm):
    colours = python_step("print('\\x1b[31mno texture\\x1b[0m'); exit(1)", "Broken")
    stuck = python_step("pass", "Stuck", attributes={"attr.worker.tag.absent": ["true"]})
    job_id = farm.submit(job_template(colours, stuck, name="Half"), max_attempts=1)
    wait_until(lambda: farm.get(f"/jobs/{job_id}")["task_counts"]["failed"], "the failure")
    farm.api.patch(f"/jobs/{submit_waiting(farm, 'Paused')}", json={"action": "pause"})
    for tile, names in [("Jobs with failures", ["Half"]), ("Tasks waiting", ["Paused", "Half"])]:
        page.goto("/")
        page.get_by_role("link", name=tile).click()
        expect(page.locator("tbody .name")).to_have_text(names)
    page.goto("/")
    page.get_by_role("link", name="See why").first.click()
    expect(page.locator("#why")).to_contain_text("absent")
    page.goto(f"/tasks/{job_id}.0.0")
    assert page.locator(".log").first.text_content() == "no texture\n"
