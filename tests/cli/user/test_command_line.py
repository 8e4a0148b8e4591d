import json
import sys

import pytest

from tests.support.farm import (
    TIMEOUT_S,
    job_template,
    kill_tree,
    python_step,
    wait_until,
)
from tests.support.gates import waiting_for
from tests.support.terminal import on_a_terminal


def gated(gate, before, after):
    """Task code that does `before`, waits for a file to appear, then does `after`."""
    return f"import os, sys, time\n{before}\n{waiting_for(gate)}{after}\n"


def test_a_job_from_submission_to_retry(farm, tmp_path):
    farm.start_worker("oak", tags="maya=true,highram")
    fixed = tmp_path / "fixed"
    code = (
        "import os, sys\n"
        "print('frame {{Task.Param.Frame}} into', r'{{Param.Out}}')\n"
        f"sys.exit({{{{Task.Param.Frame}}}} == 2 and not os.path.exists({str(fixed)!r}))\n"
    )
    template = job_template(
        python_step(code, frames="1-3"),
        name="Moth",
        parameterDefinitions=[{"name": "Out", "type": "PATH"}],
    )
    farm.write_template(template)

    submitted = farm.sqi(
        *("submit", "job.json", "-p", "Out=frames", "--project", "insects", "--priority", "70"),
        *("--max-attempts", "2", "--retry-delay", "0s", "--wait", "--json"),
        expect=1,
    )
    job = json.loads(submitted.stdout)
    assert (job["status"], job["priority"], job["project"]) == ("failed", 70, "insects")
    assert job["parameters"] == {"Out": str(tmp_path / "frames")}
    assert "66%  2/3 done, 1 failed" in submitted.stderr
    prefix = job["id"][:5]

    row = farm.sqi("jobs").stdout.splitlines()[1]
    assert row.split()[:5] == [job["id"][:8], "Moth", "failed", "2/3", "1"]
    assert f"{job['id'][:8]}.0.1 " in farm.sqi("job", prefix).stdout.split("Failed tasks")[1]
    (failed,) = json.loads(farm.sqi("tasks", prefix, "--status", "failed", "--json").stdout)
    assert failed["id"] == f"{job['id']}.0.1"

    line = f"frame 2 into {tmp_path / 'frames'}"
    job_log = farm.sqi("logs", prefix).stdout.splitlines()
    assert f"[{failed['name']}] {line}" in job_log
    assert f"[{failed['name']}, attempt 2] {line}" in job_log
    task_log = farm.sqi("logs", f"{prefix}.0.1")
    assert [each for each in task_log.stdout.splitlines() if " into " in each] == [line, line]
    assert "attempt 2 failed on oak" in task_log.stderr

    fixed.touch()
    assert "Retrying 1 task" in farm.sqi("retry", prefix).stdout
    farm.wait_for_job(job["id"])
    assert "completed" in farm.sqi("cancel", prefix, expect=1).stderr

    assert {"oak", "online", "maya", "highram="} <= set(farm.sqi("workers").stdout.split())
    assert json.loads(farm.sqi("workers", "oak", "--json").stdout)["tags"]["maya"] == "true"
    assert ["maya", "true", "manual"] in map(
        str.split, farm.sqi("workers", "OAK").stdout.splitlines()
    )


def test_a_job_that_no_worker_fits_is_explained_and_canceled(farm):
    empty = farm.sqi("jobs")
    assert (empty.stdout, "sqi submit" in empty.stderr) == ("", True)
    assert "sqi-worker start" in farm.sqi("workers").stderr
    farm.start_worker(config="capabilities: {disable: [maya]}")
    step = python_step("pass", frames="1-2", attributes={"attr.worker.tag.maya": ["true"]})
    farm.write_template(job_template(step))

    submitted = farm.sqi("submit", "job.json", "--project", "a\u202eb")
    job_id = submitted.stdout.strip()
    reason = farm.get(f"/jobs/{job_id}/why")["steps"][0]["reasons"][0]["message"]
    assert reason in submitted.stderr
    assert reason in farm.sqi("job", job_id).stdout
    listing = farm.sqi("jobs").stdout
    assert "no worker fits" in listing
    assert "a\\u202eb" in listing

    assert "'zzz'" in farm.sqi("cancel", job_id, "zzz", expect=1).stderr
    farm.sqi("cancel", f"{job_id[:4]}.0.1")
    assert [task["status"] for task in farm.tasks(job_id)] == ["ready", "canceled"]
    farm.sqi("retry", f"{job_id[:4]}.0.1")
    assert [task["status"] for task in farm.tasks(job_id)] == ["ready", "ready"]
    farm.sqi("cancel", job_id[:4])
    farm.wait_for_job(job_id, "canceled")

    assert "Nope" in farm.sqi("submit", "job.json", "-p", "Nope=1", expect=2).stderr
    assert [job["id"] for job in json.loads(farm.sqi("jobs", "--json").stdout)] == [job_id]


@pytest.mark.own_server
def test_tokens_are_created_listed_and_revoked(farm):
    made = farm.sqi("tokens", "create", "--role", "viewer", "--name", "desk", "--expires-in", "2d")
    as_viewer = {"SQI_SERVER_URL": farm.url, "SQI_TOKEN": made.stdout.strip()}
    assert farm.sqi("jobs", "--json", env=as_viewer).stdout.strip() == "[]"
    farm.sqi("tokens", "list", env=as_viewer, expect=1)

    farm.sqi("tokens", "revoke", "desk")
    listing = farm.sqi("tokens", "list").stdout
    assert ["desk", "viewer", "revoked"] in [row.split()[1:4] for row in listing.splitlines()]
    assert as_viewer["SQI_TOKEN"] not in listing
    farm.sqi("jobs", env=as_viewer, expect=1)

    other_spelling = {"SQI_SERVER_URL": farm.url.replace("127.0.0.1", "localhost")}
    assert "needs a token" in farm.sqi("jobs", env=other_spelling, expect=1).stderr


@pytest.mark.own_server
def test_wait_and_follow_ride_out_a_server_restart(farm, tmp_path):
    farm.start_worker()
    gate = tmp_path / "gate"
    code = gated(gate, "print('before the gate')", "print('after the gate', end='')")
    waiting = farm.spawn(
        "wait", "sqi", "submit", farm.write_template(job_template(python_step(code))), "--wait"
    )
    (job,) = wait_until(lambda: farm.get("/jobs")["items"], "the job")
    following = farm.spawn("follow", "sqi", "logs", job["id"], "--follow")
    wait_until(lambda: "before the gate" in farm.output("follow"), "the first line")
    wait_until(lambda: "0/1 done" in farm.output("wait"), "the first progress")

    kill_tree(farm.server)
    for label in ("wait", "follow"):
        wait_until(lambda: "lost the server" in farm.output(label), "a warning")  # noqa: B023
    farm.start_server()
    gate.touch()

    assert waiting.wait(TIMEOUT_S) == 0, farm.output("wait")
    assert following.wait(TIMEOUT_S) == 0, farm.output("follow")
    assert farm.output("follow").count("] before the gate\n") == 1
    assert farm.output("follow").count("] after the gate\n") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_no_control_codes_from_tasks(farm):
    farm.start_worker()
    farm.write_template(job_template(python_step(r"print('\x1b]0;title\x07 \x1b[31mred')")))
    screen = on_a_terminal(farm, "submit", "job.json", "--wait")
    assert "━━━━" in screen
    assert "100%" in screen

    (job,) = farm.get("/jobs")["items"]
    assert "\\x1b]0;title\\x07 red" in on_a_terminal(farm, "logs", job["id"])
    assert "\x1b]0;title\x07 \x1b[31mred" in farm.sqi("logs", job["id"]).stdout
