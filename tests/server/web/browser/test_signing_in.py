import re

import pytest
from playwright.sync_api import expect

from tests.support.browsers import is_firefox
from tests.support.farm import kill_tree
from tests.support.tabs import submit_waiting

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


def test_a_viewer_gets_no_controls_and_is_signed_out_when_the_token_is_revoked(stranger, farm):
    page, job_id = stranger.page, submit_waiting(farm, "Not theirs")
    token = farm.api.post("/tokens", json={"role": "viewer", "name": "onlooker"}).json()
    page.goto(f"/jobs/{job_id}")
    sign_in(page, token["token"])
    expect(page.locator(".cell")).to_have_count(3)
    expect(page.locator("main button, main [type=checkbox]")).to_have_count(0)

    farm.api.delete(f"/tokens/{token['id']}").raise_for_status()
    expect(page.locator("h1")).to_have_text("Sign in")
