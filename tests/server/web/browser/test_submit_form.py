"""The Submit form sends what it shows, and makes one job for each time that the user means it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.web.form_products import AWKWARD, parameter, product_with, queue_with, switch
from tests.support.web.web_users import new_token

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

FORM = "/submit?product=form"


def press_submit(page):
    page.get_by_role("button", name="Submit the job").click()


def submitted(page, farm):
    press_submit(page)
    expect(page).to_have_url(re.compile("/jobs/"))
    return farm.get(f"/jobs/{page.url.rpartition('/')[2]}")


def made_by_api(farm, product, **request):
    response = farm.api.post(f"/products/{product}/jobs", json=request)
    assert response.status_code == 201, response.text
    return farm.get(f"/jobs/{response.json()['id']}")


def essence(job):
    return {key: job[key] for key in ("name", "parameters", "priority", "queue_id")}


def field(page, name):
    return page.locator(f"[name='param.{name}']:not([type=hidden])")


def retype(number_field, text):
    """In Firefox, `fill` appends to a number."""
    number_field.press("ControlOrMeta+a")
    number_field.press("Delete")
    number_field.press_sequentially(text)


def error_at(control):
    return control.locator("xpath=following-sibling::*[@class='field-error']")


def test_an_untouched_form_gives_the_job_that_no_values_give(page, farm):
    in_queue = [parameter("Packages", "STRING", "\na\r\nb"), parameter("Scale", "FLOAT", 0.5)]
    with product_with(farm, *AWKWARD), queue_with(farm, *in_queue) as queue:
        page.goto(FORM)
        expect(field(page, "Scale")).to_have_value("1.0")
        expect(field(page, "Signed")).to_have_value("+5")
        expect(field(page, "Broken")).to_have_value("a\nb")
        expect(field(page, "Script")).to_have_value("\n\n  a\nb\n")
        expect(field(page, "Denoise")).to_be_checked()
        expect(field(page, "Verbose")).not_to_be_checked()
        expect(field(page, "Secret")).to_have_count(0)
        expect(page.get_by_label("Packages")).to_be_hidden()
        page.locator("[name=queue]").select_option(queue["id"])
        expect(page.get_by_label("Packages")).to_be_visible()

        job = submitted(page, farm)
        assert essence(job) == essence(made_by_api(farm, "form", queue_id=queue["id"]))
        assert job["parameters"].keys() == {it["name"] for it in [*AWKWARD, *in_queue]}


@pytest.mark.slow
def test_every_preset_keeps_its_defaults(page, farm):
    with queue_with(farm, parameter("Packages", "STRING", "")) as queue:
        farm.api.put(f"/queues/{queue['id']}", json={"name": "conda", "paused": True})
        for product in farm.get("/products"):
            name = product["name"]
            values = {
                it["name"]: "/mnt/shot_####.mp4" if it["type"] == "PATH" else "1"
                for it in farm.get(f"/products/{name}/parameters")
                if it["default"] is None or it["name"] == "Frames"
            }
            page.goto(f"/submit?product={name}")
            page.locator("[name=queue]").select_option(queue["id"])
            for key, value in values.items():
                field(page, key).fill(value)
            expected = made_by_api(farm, name, parameters=values, queue_id=queue["id"])
            assert essence(submitted(page, farm)) == essence(expected)


def test_controls_follow_the_template_and_send_what_is_entered(page, farm):
    with product_with(farm, *AWKWARD), queue_with(farm, parameter("Channel", "STRING")) as queue:
        page.goto(FORM)
        expect(page.get_by_role("group", name="Look").locator("label")).to_have_count(2)
        retype(field(page, "Samples"), "10")
        for name in ("Samples", "Gain"):
            field(page, name).press("ArrowUp")
        retype(field(page, "Gamma"), "1.234")  # between two steps
        field(page, "Denoise").uncheck()
        field(page, "Final").check()
        field(page, "Pick").select_option(index=2)
        field(page, "Spaces").clear()
        page.locator("[name=queue]").select_option(queue["id"])
        page.get_by_label("Channel").fill("nightly")

        changed = {"Samples": "15", "Gain": "220", "Gamma": "1.234", "Denoise": "no"}
        changed |= {"Final": "true", "Pick": "d\r\ne", "Spaces": "", "Channel": "nightly"}
        expected = made_by_api(farm, "form", parameters=changed, queue_id=queue["id"])
        assert essence(submitted(page, farm)) == essence(expected)


def test_nothing_is_picked_for_the_user_and_errors_stand_at_their_fields(tab, page, farm):
    definitions = [
        parameter("Pass", "STRING", allowedValues=["beauty", "depth"]),
        switch("Denoise", None, ["on", "off"]),
        parameter("Samples", "INT", 8, minValue=1, maxValue=64),
    ]
    tab.expected_errors = ["status of 422"]
    with product_with(farm, *definitions):
        page.set_viewport_size({"width": 390, "height": 500})
        page.goto(FORM)
        retype(field(page, "Samples"), "")
        press_submit(page)
        expect(error_at(field(page, "Pass"))).to_have_text("This needs a value.")
        expect(error_at(field(page, "Denoise"))).to_have_text("This needs a value.")
        expect(error_at(field(page, "Samples"))).to_contain_text("at least 1 and at most 64")
        expect(page.locator("#toast .notice")).to_have_count(0)
        # Nothing lies over the form, wherever it is scrolled to.
        expect(page.locator("aside")).to_have_css("position", "static")

        field(page, "Pass").select_option("depth")
        field(page, "Denoise").select_option("on")
        retype(field(page, "Samples"), "9")
        expect(page.locator(".field-error")).to_have_count(0)
        name = page.get_by_label("Job name")
        name.fill("n" * 300)
        press_submit(page)
        expect(error_at(name)).to_have_text("It has 300 characters; keep to 128.")
        assert farm.get("/jobs")["items"] == []


def test_a_lost_answer_makes_no_second_job_unasked_and_going_back_does(tab, page, farm):
    def lose_the_answer():
        page.evaluate(
            """() => {
              const real = fetch;
              window.fetch = async (url, options) => {
                const response = await real(url, options);
                if (url !== "/submit") return response;
                window.fetch = real;
                throw new TypeError("lost");
              };
            }"""
        )
        press_submit(page)
        expect(page.locator("#toast")).to_contain_text("did not confirm")

    def shots():
        jobs = farm.get("/jobs")["items"]
        return sorted(farm.get(f"/jobs/{it['id']}")["parameters"]["Shot"] for it in jobs)

    tab.expected_errors = ["status of 422"]
    with product_with(farm, parameter("Shot", "STRING", "")):
        page.goto(FORM)
        field(page, "Shot").fill("a")
        lose_the_answer()
        page.reload()
        expect(field(page, "Shot")).to_have_value("a")
        submitted(page, farm)
        assert shots() == ["a"]

        page.go_back()
        expect(field(page, "Shot")).to_have_value("a")
        lose_the_answer()
        assert shots() == ["a", "a"]
        field(page, "Shot").fill("b")
        press_submit(page)
        expect(page.locator("#problems")).to_contain_text("has already made the job Test")
        latest = max(farm.get("/jobs")["items"], key=lambda it: it["created_at"])
        expect(page.locator("#problems a")).to_have_attribute("href", f"/jobs/{latest['id']}")
        assert shots() == ["a", "a"]

        field(page, "Shot").fill("c")
        submitted(page, farm)
        assert shots() == ["a", "a", "c"]


def test_a_viewer_is_told_why_not_and_can_submit_after_signing_in_as_another(stranger, farm):
    page, viewer = stranger.page, new_token(farm, "viewer")
    with product_with(farm, parameter("Shot", "STRING", "")):
        page.request.post("/sign-in", form={"token": viewer["token"]})
        page.goto(FORM)
        expect(page.locator("#send p")).to_contain_text("Only a submitter can do this")
        field(page, "Shot").fill("a")
        expect(page.locator("#fit")).to_contain_text("0 of 1 worker")

        # The page keeps asking, so a request may be under way when this ends its sign-in.
        stranger.expected_errors = ["status of 401", "status of 403"]
        page.request.post("/sign-in", form={"token": farm.admin_token})
        field(page, "Shot").fill("b")
        assert submitted(page, farm)["parameters"] == {"Shot": "b"}
    farm.api.delete(f"/tokens/{viewer['id']}")
