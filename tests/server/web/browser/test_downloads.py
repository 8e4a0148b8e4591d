"""An uploaded job's page, from its outputs to its deletion."""

import io
import os
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.uploads import Desk, file_step
from tests.support.web.tabs import watched_tab
from tests.support.web.web_users import new_token

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

RENDER = """
name = '<b>é #&{{Task.Param.Frame}}.png'
out.mkdir(exist_ok=True)
shutil.copy(source / '{{Task.Param.Frame}}', out / name)
print(f'sqi_preview: {out / name}')
"""


def png(red):
    content = io.BytesIO()
    Image.new("RGB", (64, 36), (red, 90, 160)).save(content, "png")
    return content.getvalue()


def saved(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_a_viewer_downloads_and_the_owner_is_told_what_deleting_loses(browser, tab, page, farm):
    inputs = {"1": png(20), "2": png(200)}
    job_id = Desk(farm, inputs, os.urandom(4).hex()).submit(file_step(RENDER, frames="1-2"))["id"]
    farm.wait_for_job(job_id)
    size = f"2 files, {sum(map(len, inputs.values()))} B"

    with watched_tab(browser, farm.url) as viewer:
        shown = viewer.page
        shown.request.post("/sign-in", form={"token": new_token(farm, "viewer")["token"]})
        shown.goto(f"/jobs/{job_id}")
        expect(shown.locator("#upload")).to_contain_text(size)
        name, content = saved(shown, shown.get_by_text(f"Download all ({size})").first)
        assert name == f"Test-{job_id[:8]}.zip"
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            found = {it: zipped.read(it) for it in zipped.namelist()}
        assert found == {f"<b>é #&{frame}.png": it for frame, it in inputs.items()}

        expect(shown.locator("#outputs td code").first).to_contain_text("<b>é #&1.png")
        name, content = saved(shown, shown.locator("#outputs tr [data-download]").first)
        assert name.endswith("é #&1.png")
        assert content == inputs["1"]
        shown.locator(".screen").press("End")
        assert saved(shown, shown.locator(".flip-book [data-download]"))[1] == inputs["2"]
        assert viewer.load_count == 1
        shown.goto(f"/tasks/{job_id}.0.1")
        assert saved(shown, shown.locator("#outputs [data-download]"))[1] == inputs["2"]

    page.goto(f"/jobs/{job_id}")
    page.get_by_role("button", name="Delete the job…").click()
    expect(page.locator("#question")).to_contain_text(f"Its stored outputs go too: {size}.")
    page.locator("#question button[value=yes]").click()
    expect(page).to_have_url("/jobs")
    assert farm.api.get(f"/jobs/{job_id}").status_code == 404
