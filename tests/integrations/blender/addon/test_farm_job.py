"""How a job's box follows commands that are slow or fail. A script stands in for `sqi`."""

import os
import sys

import msgspec
import pytest

from sqi.integrations.blender.addon import command, wording
from sqi.integrations.blender.addon.farm_job import FarmJob
from sqi.integrations.blender.addon.request import Request, Shot
from sqi.protocol.api import TaskCounts
from tests.support.farm import wait_until

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell"),
]

AWAIT_GATE = 'for i in $(seq 2000); do [ -e "$HERE/gate" ] && break; sleep 0.02; done'


def printing_job(status):
    job = {
        **dict.fromkeys(("seconds_left", "waiting_reason", "failure_summary", "awaits_approval")),
        "id": "3f9a",
        "name": "shot",
        "status": status,
        "task_counts": TaskCounts(total=1, succeeded=int(status == "completed")),
        "warnings": [],
    }
    return f"echo '{msgspec.json.encode(job).decode()}'"


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Takes the shell code for each of sqi's commands."""

    def start(**scripts):
        cases = "".join(f"{name}) {code};;\n" for name, code in scripts.items())
        shell = ["sh", "-c", f'case "$1" in\n{cases}esac', "sqi"]
        settings = (shell, {**os.environ, "HERE": str(tmp_path)})
        monkeypatch.setattr(command, "_read_settings", lambda: settings)
        return FarmJob(Request(Shot("/show/shot.blend")))

    return start


def wait_for_text(job, text):
    def is_shown():
        job.advance()
        return any(text in it.text for it in (wording.job_heading(job), *wording.job_lines(job)))

    wait_until(is_shown, repr(text))


def test_an_upload_shows_its_progress_and_can_be_stopped(send):
    job = send(submit=f"echo Uploading 2.1 of 8 GB >&2; echo warning: odd >&2; {AWAIT_GATE}")
    wait_for_text(job, "Uploading 2.1 of 8 GB")
    job.cancel()
    wait_for_text(job, "You stopped it.")
    assert not job.is_busy


def test_a_job_that_is_stopped_too_late_is_canceled_on_the_farm(send, tmp_path):
    job = send(
        submit=f"echo Submitted 3f9a >&2; {AWAIT_GATE}; {printing_job('running')}",
        cancel='touch "$HERE/canceled-$2"',
        job=printing_job("canceled"),
    )
    wait_for_text(job, "Submitted 3f9a")
    job.cancel()
    (tmp_path / "gate").touch()
    wait_until(lambda: job.advance() or not job.is_busy, "the last command")
    assert (tmp_path / "canceled-3f9a").exists()


def test_a_lost_farm_is_asked_again_and_a_failed_download_can_be_repeated(send, tmp_path):
    is_away = '[ -e "$HERE/gate" ] || { echo error: the farm is away >&2; exit 1; }'
    job = send(
        submit=printing_job("running"),
        job=f"{is_away}; {printing_job('completed')}",
        download=is_away,
    )
    wait_for_text(job, "No news of the job: the farm is away")
    wait_for_text(job, "Not all frames were fetched: the farm is away")

    (tmp_path / "gate").touch()
    wait_for_text(job, "completed")
    job.order("download")
    wait_for_text(job, "All frames are in the output folder")
    assert not job.errors


def test_a_canceled_job_is_no_failed_download_and_its_retry_is_fetched(send, tmp_path):
    is_retried = '[ -e "$HERE/gate" ]'
    job = send(
        submit=printing_job("running"),
        job=f"{is_retried} && {printing_job('completed')} || {printing_job('canceled')}",
        download=f"echo []; {is_retried}",
        resume=":",
    )
    wait_until(lambda: job.advance() or not job.is_busy, "the last command")
    assert (job.job["status"], job.errors) == ("canceled", {})

    (tmp_path / "gate").touch()
    job.order("resume")
    wait_for_text(job, "All frames are in the output folder")
