"""The flip-book on a job's page."""

import re
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from sqi.server.web.pages.flip_book import MAX_PICTURES
from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for

pytestmark = [pytest.mark.xdist_group("browser"), pytest.mark.slow]

PASS = "z<b>depth"
# Notes the red of each picture that reaches the screen, which tells its frame.
WATCH_THE_SCREEN = """screen => {
  window.seen = [];
  const pixel = new OffscreenCanvas(1, 1).getContext("2d");
  new MutationObserver(() => {
    pixel.drawImage(screen.firstChild, 0, 0);
    seen.push(Math.round(pixel.getImageData(0, 0, 1, 1).data[0] / 20));
  }).observe(screen, { childList: true });
}"""


def announcing(folder, frames, passes=("beauty", PASS)):
    """Task code. The names are not padded, so their alphabetical order is the wrong one."""
    code = ""
    for frame in frames:
        for name in passes:
            path = folder / f"{name}.{frame}.png"
            Image.new("RGB", (64, 36), (20 * frame, 90, 160)).save(path)
            code += f"print({f'sqi_preview: {path}'!r})\n"
    return code


def test_it_plays_in_frame_order_and_keeps_its_place_as_pictures_arrive(tab, page, farm, tmp_path):
    code = announcing(tmp_path, [9, 10, 11]) + waiting_for(tmp_path / "go")
    render = python_step(code + announcing(tmp_path, [8]), "Render")
    encode = python_step("pass", "Encode", frames="1-2", dependencies=[{"dependsOn": "Render"}])
    job_id = farm.submit(job_template(render, encode))
    page.goto(f"/jobs/{job_id}")
    book = page.get_by_role("form", name="Flip-book")
    screen, place, name = book.locator(".screen"), book.locator(".place"), book.locator("a")
    expect(place).to_have_text("1 of 3")
    expect(name).to_have_text("beauty.9.png")

    for key, frame in [("ArrowRight", 10), ("End", 11), ("ArrowRight", 9), ("ArrowLeft", 11)]:
        screen.press(key)
        expect(name).to_have_text(f"beauty.{frame}.png")
    book.get_by_label("Position").fill("1")
    book.get_by_label("Sequence").select_option(f"{PASS}.#.png")
    expect(name).to_have_text(f"{PASS}.10.png")

    (tmp_path / "go").touch()
    expect(page.locator("h1")).to_contain_text("completed")
    expect(place).to_have_text("3 of 4")
    expect(name).to_have_text(f"{PASS}.10.png")
    expect(book.locator(".cut")).to_be_hidden()

    screen.evaluate(WATCH_THE_SCREEN)
    book.get_by_role("button", name="Play").click()
    for _ in range(2):  # the second request shows that the first answer has been applied
        page.wait_for_event("request", lambda request: request.url == page.url)
    seen = page.evaluate("seen.splice(0)")
    assert seen
    assert seen == [8 + (3 + count) % 4 for count in range(len(seen))]
    moving_from = place.inner_text()
    expect(place).not_to_have_text(moving_from)
    screen.press("Space")
    expect(book.get_by_role("button", name="Play")).to_be_visible()
    assert tab.load_count == 1

    name.click()
    expect(page).to_have_url(re.compile(f"/tasks/{job_id}.0.0"))


@pytest.mark.slow
def test_a_huge_job_loads_a_part_and_says_so(page, farm, tmp_path):
    step = python_step(announcing(tmp_path, [1], ["f"]), frames=f"0-{MAX_PICTURES + 1}")
    job_id = farm.submit(job_template(step), scout=1, hold=True)
    wait_until(lambda: farm.get(f"/jobs/{job_id}")["awaits_approval"], "the first frame")
    # Decoding so many would take a minute, so the one preview is copied.
    (jpeg,) = (it for it in farm.server_dir.rglob("*.jpg") if job_id in it.parts)
    rows = []
    for frame in range(2, MAX_PICTURES + 2):
        preview_id = uuid.uuid4().hex
        jpeg.with_stem(preview_id).hardlink_to(jpeg)
        rows.append(f"('{job_id}', 0, {frame}, 'f.{frame}.png', '{preview_id}')")
    columns = "job_id, step_order, task_index, name, id"
    farm.sql(f"INSERT INTO previews ({columns}) VALUES {', '.join(rows)}")
    asked = set()
    page.on("request", lambda request: asked.add(request.url))

    page.goto(f"/jobs/{job_id}")

    book = page.get_by_role("form", name="Flip-book")
    expect(book.locator(".place")).to_have_text("1 of 2,000")
    expect(book.locator(".cut")).to_be_visible()
    book.locator(".screen").press("End")
    expect(book.locator("a")).to_have_text("f.2000.png")
    assert len(asked) < 300  # the contact sheet has 200

    rest = page.request.get(f"/jobs/{job_id}/flip-book?first=1900").json()
    assert (len(rest["sequences"][0]["pictures"]), rest["is_cut"]) == (102, False)
