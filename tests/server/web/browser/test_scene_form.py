"""The form needs only a scene's path."""

import pytest
from playwright.sync_api import expect

from tests.server.service.test_scenes import MISSING_TEXTURE, PRESET, SHOT, job_names
from tests.support.blender_scenes import make_scene

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]


def test_a_failure_stops_the_form_and_a_warning_does_so_once(tab, page, farm, tmp_path):
    scene = make_scene(tmp_path / "shot.blend", SHOT + MISSING_TEXTURE)
    tab.expected_errors = ["status of 422"]
    page.goto(f"/submit?product={PRESET}")
    button, problems = page.get_by_role("button", name="Submit the job"), page.locator("#problems")
    page.locator("[name='param.SceneFile']").fill(f' "{scene}"')
    expect(page.locator("#fit")).to_contain_text("1 of 1 worker could run")
    allow = page.locator("[name='param.Allow']")
    allow.fill("missing-file")
    button.click()
    expect(problems).to_contain_text("the scene has warnings")

    allow.clear()
    button.click()
    expect(problems).to_contain_text("the render would fail")
    expect(problems.locator("li")).to_contain_text("<b>bark.png")
    assert job_names(farm) == []

    allow.fill("missing-file")
    button.dblclick()
    expect(page.locator(".cell")).to_have_count(3)
    assert job_names(farm) == ["shot"]
