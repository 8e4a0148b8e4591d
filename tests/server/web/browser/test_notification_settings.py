"""The addresses on the Settings page."""

import pytest
from playwright.sync_api import expect

from tests.support.listeners import http_listener


@pytest.mark.slow
def test_an_address_is_added_tried_and_removed(tab, page, farm):
    tab.expected_errors = ["status of 400"]
    page.goto("/settings")
    form = page.locator("#new-address")
    form.get_by_label("New address").fill("hush://hush")
    form.get_by_role("button", name="Add address").click()
    expect(form).to_contain_text("no address that Apprise knows")
    with http_listener() as listener:
        form.get_by_label("New address").fill(f"json://{listener.place}/hush")
        form.get_by_label("Owner").fill("ana")
        form.get_by_label("Failed").check()
        tab.press("Add address", form, answer="JSON is added")
        row = page.locator("#notifications .record", has_text="for the jobs of ana")
        tab.press("Send a test", row, answer="test message is sent")
        assert len(listener.got) == 1
    assert farm.get("/notifications")[0]["events"] == ["failed"]
    expect(form.get_by_label("New address")).to_have_value("")
    assert "hush" not in page.content()
    tab.press("Remove", row, question="Remove the address JSON?", answer="JSON is removed")
