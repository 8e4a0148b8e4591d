"""Takes the README's picture of a real render's page. This is what `make screenshot` runs."""

import io
import os
import shutil
import sys
import tempfile
from pathlib import Path

import click
from chromium_flags import OFFLINE_FLAGS
from PIL import Image
from playwright.sync_api import sync_playwright
from run_demo import DEMO_DIR, choose_job

from sqi.cli.common.entry import run_command
from sqi.cli.user.temporary_farm import temporary_farm
from sqi.client import SqiError

FRAME_COUNT = 24
FRAMES_DONE = 14  # the picture is of a job under way
TIMEOUT_MS = 600_000


def photograph(chromium, client, job_id):
    token = client.create_token("admin", name="wrangler").token
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        page = browser.new_page(viewport={"width": 1200, "height": 600}, color_scheme="dark")
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{client.url}/jobs/{job_id}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        last_picture = page.locator(".sheet img").nth(FRAMES_DONE - 1)
        last_picture.or_(page.locator("#failures")).first.wait_for()
        if page.locator("#failures").count():
            raise SqiError(f"the render failed: {page.locator('#failures tr').first.inner_text()}")
        page.wait_for_function("() => [...document.images].every((image) => image.complete)")
        # What follows the frames shows the temporary folder's path.
        frames = page.locator("#frames").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": frames["y"] + frames["height"] + 8}
        return page.screenshot(full_page=True, clip=clip)


@click.command()
@click.argument("png_file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
def screenshot(png_file):
    """Render the demo on a temporary farm, and save its job's page as PNG_FILE."""
    chromium = shutil.which("chromium")
    if not chromium:
        raise SqiError("chromium is not on the PATH. Install it with the system's packages.")
    for name in [name for name in os.environ if name.startswith("SQI_")]:
        del os.environ[name]
    os.chdir(DEMO_DIR)  # where the worker finds its configuration
    with tempfile.TemporaryDirectory() as folder:
        submit, program_dir = choose_job(Path(folder), f"1-{FRAME_COUNT}", chunk_size=1)
        # These names stand where the machine's and the user's would.
        environment = {
            "PATH": os.pathsep.join([*os.get_exec_path(), str(program_dir)]),
            "SQI_WORKER_NAME": "render-01",
        }
        with temporary_farm(environment) as client:
            job = submit(client, name="Ring wave", owner="lighting")
            picture = Image.open(io.BytesIO(photograph(chromium, client, job.id)))
    picture.convert("RGB").save(png_file, optimize=True)
    click.echo(f"Saved {png_file}")


if __name__ == "__main__":
    run_command(screenshot, Path(sys.argv[0]).name)
