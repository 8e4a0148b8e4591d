"""What a plain template announces, as commands, the client and the pages show it."""

import json
import re

import pytest

from sqi.client import Client, JobWarning, Output
from sqi.model.warning_wording import status_with_warnings, where_warned
from sqi.server.web.pages.job import OUTPUTS_SHOWN
from tests.support.farm import job_template, python_step
from tests.support.terminal import on_a_terminal
from tests.support.web.web_users import text_of, web_client

NAME = "<x-y>[red]\u202e é"
RENDER = """
import pathlib
frame = {{Task.Param.Frame}}
path = pathlib.Path(FOLDER, f"{NAME}.{frame}.exr")
path.write_bytes(bytes(100 if frame == 3 else 20_000))
print("sqi_output:", path)
if frame != 3:
    print("sqi_warning: [no-light]", NAME, "is dark")
"""
DARK = "[no-light] <x-y>[red]\\u202e é is dark (frames 0-2,4-5)"
ODD = r"\[odd-frame\] .* \(frame 3\)"


def rendering(folder):
    code = f"FOLDER, NAME = {str(folder)!a}, {NAME!a}" + RENDER
    return job_template(python_step(code, "Render", frames="0-5"))


@pytest.fixture(scope="module")
def farm(module_farm):
    """With a job that has completed with two warnings."""
    farm = module_farm
    farm.start_server()
    farm.start_worker()
    farm.waited = farm.sqi("submit", farm.write_template(rendering(farm.root)), "--wait", "--json")
    farm.job_id = json.loads(farm.waited.stdout)["id"]
    return farm


def finished(farm, code):
    job_id = farm.submit(job_template(python_step(code)))
    farm.wait_for_job(job_id)
    return job_id


def test_waiting_ends_with_the_warnings_and_their_frames(farm):
    summary, *warnings = farm.waited.stderr.splitlines()[-3:]
    assert f"Job {farm.job_id[:8]} completed with 2 warnings after" in summary
    assert warnings[0] == f"warning: {DARK}"
    assert re.fullmatch(f"warning: {ODD}", warnings[1])
    assert json.loads(farm.waited.stdout)["status"] == "completed"


def test_sqi_run_ends_with_them_too(farm, tmp_path):
    ran = farm.sqi("run", farm.write_template(rendering(tmp_path), "run.json"))
    assert "completed with 2 warnings" in ran.stderr
    assert DARK in ran.stderr


def test_the_list_counts_them_and_the_job_names_them(farm):
    assert re.search(f"{farm.job_id[:8]} .* completed with 2 warnings", farm.sqi("jobs").stdout)
    shown = farm.sqi("job", farm.job_id).stdout
    assert re.search("Status +completed with 2 warnings\n", shown)
    assert f"\nWarnings\n{DARK}\n" in shown
    assert re.search(ODD, shown)


def test_outputs_are_listed_with_frames_and_sizes(farm, monkeypatch):
    expected = [
        {
            "task_id": f"{farm.job_id}.0.{frame}",
            "step": "Render",
            "frame": frame,
            "path": str(farm.root / f"{NAME}.{frame}.exr"),
            "size_bytes": 100 if frame == 3 else 20_000,
        }
        for frame in range(6)
    ]
    assert json.loads(farm.sqi("outputs", farm.job_id[:8], "--json").stdout) == expected
    with Client(farm.url, farm.admin_token) as client:
        assert list(client.outputs(farm.job_id)) == [Output(**it) for it in expected]
        assert client.job(farm.job_id).warnings[0] == JobWarning(
            kind="no-light", message=f"{NAME} is dark", frames="0-2,4-5", count=5
        )
    monkeypatch.setenv("SQI_SERVER_URL", farm.url)
    monkeypatch.setenv("SQI_TOKEN", farm.admin_token)
    screen = on_a_terminal(farm, "outputs", farm.job_id)
    assert re.search(rf" 0 +19\.5 KiB +{re.escape(str(farm.root))}/<x-y>\[red\].*0\.exr", screen)
    assert "6 files, 97.8 KiB." in screen
    assert "completed with 2 warnings" in screen
    assert "\u202e" not in screen


def test_the_pages_show_both_as_text(farm):
    with web_client(farm, farm.admin_token) as client:
        listing, page = client.get("/jobs"), client.get(f"/jobs/{farm.job_id}")
    assert "completed with 2 warnings" in text_of(listing)
    for text in ("completed with 2 warnings", "frames 0-2,4-5", "Render, frame 0", "6 files"):
        assert text in text_of(page)
    assert page.text.count("&lt;x-y&gt;") == 7
    assert "<x-y>" not in page.text


def test_the_page_cuts_a_long_list_and_the_command_does_not(farm, tmp_path):
    code = f"""
for frame in range(1200):
    path = {str(tmp_path)!r} + f"/{{frame}}.exr"
    open(path, "w").close()
    print(f"sqi_frame: {{frame}}\\nsqi_output: {{path}}")
    if frame % 2:
        print("sqi_warning: every other")
"""
    job_id = finished(farm, code)
    listed = json.loads(farm.sqi("outputs", job_id, "--json").stdout)
    assert [it["frame"] for it in listed] == list(range(1200))
    with web_client(farm, farm.admin_token) as client:
        text = text_of(client.get(f"/jobs/{job_id}"))
    assert "The first 100 of 1,200 files" in text
    assert text.count(".exr") == OUTPUTS_SHOWN
    assert "; 600 times in all" in text


def test_a_job_without_either_says_nothing_of_warnings(farm):
    job_id = finished(farm, "pass")
    assert "warning" not in farm.sqi("job", job_id).stdout.lower()
    listed = farm.sqi("outputs", job_id)
    assert listed.stdout == ""
    assert listed.stderr.endswith("`sqi_output: PATH`.\n")
    assert json.loads(farm.sqi("outputs", job_id, "--json").stdout) == []


@pytest.mark.parametrize(
    ("frames", "count", "text"),
    [
        ("", 1, ""),
        ("", 1200, "1,200 times"),
        ("-3", 1, "frame -3"),
        ("-3--1,7", 4, "frames -3--1,7"),
        ("7", 2, "frame 7; 2 times in all"),
    ],
)
def test_a_warning_says_where_and_how_often(frames, count, text):
    assert where_warned(frames, count) == text


def test_warnings_are_not_given_as_the_cause_of_a_failure():
    assert status_with_warnings("failed", 1) == "failed, 1 warning"
