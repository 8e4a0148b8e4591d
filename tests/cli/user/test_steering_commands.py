"""Editing, resubmitting, scouting and moving frames, as the commands tell of them."""

import json

from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.scripted_workers import ScriptedWorkers

SHOT = job_template(
    python_step("print({{Param.Samples}})", "Render", frames="{{Param.Frames}}"),
    name="Moth",
    parameterDefinitions=[
        {"name": "Frames", "type": "STRING", "default": "1-5"},
        {"name": "Samples", "type": "INT", "default": 64},
        {"name": "Out", "type": "PATH", "default": "out"},
    ],
)


def submit(farm, sqi, *arguments):
    return sqi("submit", farm.write_template(SHOT), *arguments).stdout.strip()


def test_an_edit_changes_what_is_given_and_says_so(farm, sqi):
    job_id = submit(farm, sqi, "--priority", 70, "--timeout", "2h", "--scout", 2, "--hold")
    said = sqi("edit", job_id[:6], "--priority", 50, "--exclude", "oak", "--add-frames", "6-8")
    for line in ("priority: 70 -> 50", "exclude: none -> oak", "tasks: 5 -> 8"):
        assert f"  {line}\n" in said.stdout
    job = farm.get(f"/jobs/{job_id}")
    assert (job["timeout_seconds"], job["scout"], job["hold"]) == (7200, 2, True)
    assert "already" in sqi("edit", job_id, "--priority", 50).stdout

    unset = ("--unset", "Timeout_Seconds", "--unset=--exclude", "--no-hold", "--max-workers", 0)
    job = json.loads(sqi("edit", job_id, *unset, "--json").stdout)
    assert (job["timeout_seconds"], job["exclude"], job["hold"]) == (None, [], False)
    assert job["max_workers"] == 0

    slips = {
        (): "Nothing to change",
        ("--unset", "timeot"): "did you mean 'timeout'",
        ("--timeout", "1h", "--unset", "timeout"): "not both",
        ("--project", ""): "--unset project",
        ("--add-frames", ""): "--add-frames",
        ("--depends-on-frames", job_id, 0, 1): "in quotes",
        ("-p", "Sample=1", "--priority", 99): "Sample",
    }
    for slip, message in slips.items():
        assert message in sqi("edit", job_id, *slip, expect=2).stderr
    assert farm.get(f"/jobs/{job_id}")["priority"] == 50


def test_paths_start_where_they_do_for_submit(farm, sqi):
    job_id = submit(farm, sqi, "-p", "Out=first")
    sqi("edit", job_id, "-p", "Samples=8")
    assert farm.get(f"/jobs/{job_id}")["parameters"]["Out"] == str(farm.root / "first")
    sqi("edit", job_id, "-p", "Out=second")
    assert farm.get(f"/jobs/{job_id}")["parameters"]["Out"] == str(farm.root / "second")

    (farm.root / "shot").mkdir()
    (farm.root / "shot/values.yaml").write_text("Out: third\nFrames: 1-2\n")
    made = sqi("resubmit", job_id, "-p", "file://shot/values.yaml", "-p", "Frames=9", "--paused")
    copy = farm.get(f"/jobs/{made.stdout.strip()}")
    assert copy["parameters"] == {
        "Frames": "9",
        "Samples": "8",
        "Out": str(farm.root / "shot/third"),
    }
    assert copy["status"] == "paused"
    assert f"sqi resume {copy['id'][:8]}" in made.stderr


def test_repeated_frame_flags_add_up(farm, sqi):
    job_id = submit(farm, sqi)
    assert "1-5 -> 1-7" in sqi("edit", job_id, "--add-frames", 6, "--add-frames", 7).stdout
    assert "Skipped 3 frames" in sqi("skip", "--frames", 1, "--frames", "6-7", job_id).stdout


def test_each_attempt_shows_its_values(farm, sqi):
    job_id = submit(farm, sqi, "-p", "Frames=1", "--retry-delay", "0s")
    assert "no attempt" in sqi("tasks", f"{job_id[:6]}.0.0").stdout
    with ScriptedWorkers(farm) as workers:
        oak = workers.join("oak")
        running = oak.next(wire.Assign)
        assert "old values stay in 1 task" in sqi("edit", job_id, "-p", "Samples=256").stderr
        oak.finish(running, Outcome.FAILED, "out of memory")
        oak.finish_next()
    _, first, second = sqi("tasks", f"{job_id[:6]}.0.0").stdout.split("Attempt ")
    assert first.startswith("1: failed on oak")
    assert "Samples=64\n" in first
    assert "Samples=256  (was 64)" in second
    attempts = json.loads(sqi("tasks", f"{job_id}.0.0", "--json").stdout)["attempts"]
    assert [it["parameters"]["Samples"] for it in attempts] == ["64", "256"]
    assert "DURATION" in sqi("tasks", job_id, "--sort", "duration").stdout


def test_waiting_goes_on_through_a_hold(farm, sqi):
    arguments = ("submit", farm.write_template(SHOT), "--scout", 3, "--hold", "--wait")
    waiting = farm.spawn("submit", "sqi", *arguments)
    with ScriptedWorkers(farm) as workers:
        oak = workers.join("oak")
        for _ in range(3):
            oak.finish_next()
        wait_until(lambda: "Still waiting" in farm.output("submit"), "the hold")
        (job,) = farm.get("/jobs")["items"]
        short_id = job["id"][:8]
        shown = (sqi(command, short_id).stdout for command in ("job", "why"))
        for text in (farm.output("submit"), *shown):
            assert "Render, frame 3: succeeded in" in text
            assert "Predicted for 2 more tasks" in text
            assert "core-hours" in text
            assert f"`sqi resume {short_id}` approves" in text
        assert "paused, awaits approval" in sqi("jobs").stdout

        assert "Skipped 1 frame" in sqi("skip", short_id, "--frames", 4).stdout
        assert "approved" in sqi("resume", short_id).stdout
        oak.finish_next()
    assert waiting.wait(TIMEOUT_S) == 0
    assert "5/5 done (1 skipped)" in farm.output("submit")
    assert sqi("tasks", short_id).stdout.count("skipped") == 1


def test_requeue_names_the_running_frames_and_the_other_jobs(farm, sqi):
    render = submit(farm, sqi, "-p", "Frames=1-2")
    frames = ("--depends-on-frames", f"{render[:5]} -1 0")
    comp = submit(farm, sqi, "-p", "Frames=1", "--name", "Comp", "--priority", 90, *frames)
    assert f"{render[:8]} (Moth), pending; offsets -1 to +0" in sqi("job", comp).stdout
    with ScriptedWorkers(farm) as workers:
        oak = workers.join("oak")
        oak.finish_next()
        oak.finish_next()
        farm.wait_for_job(comp)
        oak.next(wire.Assign)
        for flags in (["--dry-run"], []):
            said = sqi("requeue", render, "--frames", "1-2", *flags).stdout
            assert "and 1 other job" in said
            assert f"Render of job {comp[:8]} (Comp): 1 task, frames 1" in said
            assert "stopped first" in said


def test_why_tells_of_timeouts_skips_and_cancels_in_jobs_that_have_ended(farm, sqi):
    render = submit(farm, sqi, "-p", "Frames=1-2", "--max-attempts", 1)
    movie = submit(farm, sqi, "--depends-on", render)
    sqi("skip", render, "--frames", 2)
    with ScriptedWorkers(farm) as workers:
        oak = workers.join("oak")
        oak.finish(oak.next(wire.Assign), Outcome.FAILED, "timed out")
        farm.wait_for_job(movie, "canceled")
    said = sqi("why", render).stdout
    assert "Cause of failure: timed out\n" in said
    assert "were skipped, and have not been rendered (frame 2)" in said
    assert (
        f"because it depends on job Moth ({render[:8]}), which failed" in sqi("why", movie).stdout
    )
