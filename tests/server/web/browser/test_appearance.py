"""Every page, with awkward names, in both themes and on a phone."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.farm import job_template, python_step
from tests.support.web.browsers import is_firefox
from tests.support.web.tabs import MARKUP, submit_waiting

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

# Whatever sticks out of its card or the window, unless it is in a box that scrolls or clips.
STICKING_OUT = """() => [...document.querySelectorAll("header *, main *")].filter((it) => {
    const edge = (it.parentElement.closest(".card") ?? document.body).getBoundingClientRect().right;
    return it.getBoundingClientRect().right > edge + 1 && !it.closest(".scroll *, svg *");
}).map((it) => it.outerHTML.slice(0, 80))"""
CUT_SHORT = """() => [...document.querySelectorAll(".cell a, button:not(.unseen)")]
    .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent)"""


def test_every_page_shows_markup_as_text_and_fits_a_phone(page, farm):
    name = f"{MARKUP} {'unbroken' * 10}"
    code = f"print({name!r}); print('openjd_fail:', {name!r}); raise SystemExit(1)"
    failed = farm.submit(job_template(python_step(code), name=name), max_attempts=1)
    large = submit_waiting(farm, name, frames="1001-50000")
    config = json.dumps({"worker": {"capability_tags": [f"note={name}"]}})
    worker = farm.start_worker("tagged", config=config)
    farm.wait_for_job(failed, "failed")
    task_path = f"/tasks/{farm.tasks(failed)[0]['id']}"
    places_of_markup = {
        "/": ["#failing-jobs", "#waiting-jobs"],
        "/jobs": ["tbody"],
        f"/jobs/{failed}": ["h1", "#failures"],
        f"/jobs/{large}": ["h1"],
        f"{task_path}?q=img": ["#attempts", ".matches", "#log"],
        "/workers": [],
        f"/workers/{worker['id']}": ["#tags"],
        "/submit": [],
        "/submit?product=blender-batch-render": [],
        "/settings": [],
        "/sign-in": [],
    }
    for path, places in places_of_markup.items():
        assert page.goto(path).ok
        for place in places:
            expect(page.locator(place)).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
        for width in (360, 800, 1100):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)
            assert page.evaluate(STICKING_OUT) == [], (path, width)
            assert page.evaluate(CUT_SHORT) == [], (path, width)


def test_the_odd_worker_comes_first_and_is_marked(page, farm):
    config = "capabilities: {disable: [maya, nuke]}"
    releases = {"a": "15.1", "b": "15.1", "c": "15.1", "z": "14.0"}
    for name, release in releases.items():
        farm.start_worker(name, config=config, tags=f"nuke=true,nuke-{release}=true", wait=False)
    for name in releases:
        farm.wait_for_worker(name)
    page.goto("/workers?application=nuke")
    expect(page.locator("tbody .name")).to_have_text(["z", "a", "b", "c"])
    expect(page.locator("td mark")).to_have_text(["≠ 14.0"])


def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    page.goto("/")
    assert not is_dark()
    switch = page.get_by_label("Switch between light and dark")
    if is_firefox(page):  # it cannot be told the system's theme over WebDriver BiDi
        switch.click()
        page.goto("/workers")
    else:
        page.emulate_media(color_scheme="dark")
    assert is_dark()
    switch.click()
    page.goto("/jobs")
    assert not is_dark()
