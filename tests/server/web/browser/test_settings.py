"""The Settings and Workers pages, where the script and the layout matter."""

import pytest
from playwright.sync_api import expect

from tests.support.scripted_workers import ScriptedWorkers


@pytest.mark.slow
def test_a_typed_cap_outlasts_a_pause_and_is_then_saved(tab, page, farm):
    created = farm.api.post("/queues", json={"name": "night", "max_concurrent_tasks": 2})
    path = f"/queues/{created.json()['id']}"
    page.goto("/settings")
    row = page.locator("#queues .record", has_text="night")

    # Under Firefox, `fill` appends to a number.
    row.get_by_label("Task cap").press("ControlOrMeta+a")
    page.keyboard.type("7")
    row.get_by_role("button", name="Pause").dblclick()
    expect(row.locator(".state")).to_contain_text("paused")
    tab.press("Resume", row, answer="night is resumed")
    expect(row.get_by_label("Task cap")).to_have_value("7")
    assert farm.get(path)["max_concurrent_tasks"] == 2

    tab.press("Save", row, answer="night is saved")
    assert farm.get(path)["max_concurrent_tasks"] == 7
    tab.press("Delete", row, question="Delete queue night?", answer="night is deleted")


@pytest.mark.slow
def test_no_notice_and_no_yes_comes_over_a_button(page, farm):
    pool = farm.api.post("/usage-pools", json={"name": "seats", "max_concurrent": 1}).json()
    page.set_viewport_size({"width": 1280, "height": 700})
    page.goto("/settings")
    row = page.locator(f"#pool-{pool['id']}")
    row.get_by_role("button", name="Save").click()
    notice = page.locator("#toast .notice").bounding_box()
    assert notice["x"] + notice["width"] < row.get_by_label("Seats").bounding_box()["x"]

    page.set_viewport_size({"width": 390, "height": 700})
    delete, yes = row.get_by_role("button", name="Delete"), page.locator("dialog [value=yes]")
    page.evaluate("y => scrollBy(0, y)", delete.bounding_box()["y"] - 600)
    delete.press("Enter")
    usual = yes.bounding_box()
    page.keyboard.press("Escape")
    expect(page.locator("[aria-busy]")).to_have_count(0)
    page.evaluate("y => scrollBy(0, y)", delete.bounding_box()["y"] - usual["y"])
    pressed = delete.bounding_box()
    assert usual["x"] < pressed["x"] + pressed["width"]
    delete.click()
    assert yes.bounding_box()["x"] > pressed["x"] + pressed["width"]
    yes.press("Enter")
    expect(row).to_have_count(0)


@pytest.mark.slow
def test_a_form_that_has_made_a_token_makes_no_second_one(page, farm):
    before = {it["id"] for it in farm.get("/tokens")}
    page.goto("/settings")
    for label, section in (("New token", "#tokens"), ("Name of the join token", "#add-worker")):
        field = page.get_by_label(label)
        field.fill("once")
        field.press("Enter")
        expect(page.locator(f"{section} .secret")).to_be_visible()
        expect(field).to_have_value("")
        assert not field.evaluate("field => field.form.checkValidity()")

    expect(page.locator(".secret")).to_have_count(2)
    made = [it for it in farm.get("/tokens") if it["id"] not in before]
    assert [it["name"] for it in made] == ["once", "once"]
    for token in made:
        farm.api.delete(f"/tokens/{token['id']}").raise_for_status()


@pytest.mark.slow
def test_a_long_name_keeps_its_end_and_its_mark(page, farm):
    name = "render-node-" + "of-the-third-floor-" * 5 + "07"
    with ScriptedWorkers(farm) as workers:
        joined = [workers.join(name, "maya"), workers.join("plain")]
        page.goto("/workers")
        cell = page.locator(f"#worker-{joined[0].id} th")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            box, mark = cell.bounding_box(), cell.locator("mark").bounding_box()
            assert mark["x"] + mark["width"] <= min(width, box["x"] + box["width"])
            assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    for worker_name, worker in zip((name, "plain"), joined, strict=True):
        farm.wait_for_worker(worker_name, "offline")
        farm.api.delete(f"/workers/{worker.id}").raise_for_status()
