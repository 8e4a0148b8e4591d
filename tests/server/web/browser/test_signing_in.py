import re

import pytest
from playwright.sync_api import expect

from tests.support.farm import kill_tree
from tests.support.web.browsers import is_firefox
from tests.support.web.tabs import fill_number, submit_waiting
from tests.support.web.web_users import new_token

pytestmark = pytest.mark.xdist_group("browser")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_token_signs_in_and_leads_to_the_page_that_was_asked_for(stranger, farm):
    page, stranger.expected_errors = stranger.page, ["status of 401"]
    page.goto("/jobs?status=failed")
    sign_in(page, "mistyped")
    expect(page.locator(".problem")).to_contain_text("token")
    sign_in(page, farm.admin_token)
    expect(page).to_have_url("/jobs?status=failed")
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url("/sign-in")
    page.goto("/workers")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_the_link_that_the_server_prints_works_once(stranger, farm):
    page, stranger.expected_errors = stranger.page, ["status of 401"]
    if is_firefox(page):  # Chromium may have used the link of the last start
        kill_tree(farm.server)
        farm.start_server()
        farm.wait_for_worker("worker")
    link = re.findall(r"http\S+/sign-in\?code=\S+", farm.output("server"))[-1]
    page.goto(link)
    expect(page).to_have_url("/")
    expect(page.get_by_role("link", name="Submit a job")).to_be_visible()

    page.context.clear_cookies()
    page.goto(link)
    expect(page.locator(".problem")).to_contain_text("has been used")


@pytest.mark.parametrize("cause", ["revoked", "signed out"])
def test_an_ended_sign_in_says_why_and_the_form_is_sent_after_a_new_one(stranger, farm, cause):
    page, job_id = stranger.page, submit_waiting(farm, "Theirs")
    stranger.expected_errors = ["status of 400", "status of 401"]
    token = new_token(farm, "admin", name="leaver")
    page.goto(f"/jobs/{job_id}")
    sign_in(page, token["token"])
    fill_number(page.get_by_label("Priority"), 70)

    if cause == "signed out":
        other = stranger.open_another()
        other.goto("/")
        other.get_by_role("button", name="Sign out").click()
        expect(other.locator("h1")).to_have_text("Sign in")
        other.close()
    farm.api.delete(f"/tokens/{token['id']}").raise_for_status()
    page.get_by_label("Priority").press("Enter")
    expect(page.locator("#toast")).to_contain_text("sign in again first")
    banner = page.locator("#signed-out")
    expect(banner).to_contain_text({"signed out": "has been signed out"}.get(cause, cause))
    sign_in(page, "mistyped")
    expect(banner.locator(".field-error")).to_be_visible()
    sign_in(page, farm.admin_token)
    expect(banner).to_be_hidden()
    assert farm.get(f"/jobs/{job_id}")["priority"] == 50

    stranger.press("Set priority", answer="priority 70")
    assert farm.get(f"/jobs/{job_id}")["priority"] == 70
