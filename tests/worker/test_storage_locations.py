"""Storage locations, from the submitter's command line to the file that a task writes."""

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.locations import OUT, add_location

WRITE = "open(r'{{Param.Out}}', 'w').write('done')"


def test_a_covered_path_is_mapped_and_another_is_flagged_before_anything_runs(farm, tmp_path):
    farm.start_worker()
    add_location(farm, windows=r"Z:\proj", linux=str(tmp_path))
    template = job_template(python_step(WRITE), parameterDefinitions=OUT)
    file = farm.write_template(template)
    good = farm.sqi("submit", file, "-p", "Out=z:/PROJ/a_####.exr")
    assert "storage location" not in good.stderr
    farm.wait_for_job(good.stdout.strip())
    assert (tmp_path / "a_####.exr").read_text() == "done"

    bad = farm.sqi("submit", file, "-p", r"Out=Z:\project2\a")
    cause = r"parameter Out is the Windows path Z:\project2\a, which no storage location maps"
    assert cause in bad.stderr
    assert farm.sqi("why", bad.stdout.strip()).stdout.count(cause) == 1
    assert not farm.attempts(farm.tasks(bad.stdout.strip())[0]["id"])

    files = {"name": "File", "type": "PATH", "range": [r"Z:\proj\a", r"Y:\b"]}
    step = python_step("pass", parameterSpace={"taskParameterDefinitions": [files]})
    (checked,) = farm.api.post("/jobs/check", json=job_template(step)).json()["steps"]
    (reason,) = (it for it in checked["reasons"] if it["kind"] == "unmapped_path")
    assert reason["needs_action"]
    cause = r"parameter File is the Windows path Y:\b"
    assert reason["message"].startswith(cause)

    # A task's own path holds up no other task, so the worker gets it, and refuses it.
    entered = tmp_path / "entered"
    script = {"actions": {"onEnter": {"command": "touch", "args": [str(entered)]}}}
    files["range"] = [r"Y:\b"]
    job_id = farm.submit(job_template(step, jobEnvironments=[{"name": "E", "script": script}]))
    task_id = farm.tasks(job_id)[0]["id"]
    attempt = wait_until(
        lambda: next((it for it in farm.attempts(task_id) if it["outcome"]), None), "a failure"
    )
    assert (attempt["outcome"], attempt["exit_code"]) == ("failed", None)
    assert attempt["message"].startswith(cause)
    assert not entered.exists()


def test_a_changed_location_applies_to_the_next_task_of_a_kept_session(farm, tmp_path):
    farm.start_worker()
    location_id = add_location(farm, windows=r"Z:\proj", linux="/old")
    gate = tmp_path / "gate"
    code = "print(r'{{Param.Out}}')\n" + waiting_for(gate)
    parameters = [{"name": "Out", "type": "PATH"}]
    file = farm.write_template(
        job_template(python_step(code, frames="1-2"), parameterDefinitions=parameters)
    )
    job_id = farm.sqi("submit", file, "-p", r"Out=Z:\proj\a").stdout.strip()
    first, second = (task["id"] for task in farm.tasks(job_id))
    farm.wait_for_log(first, "/old/a")
    changed = {"name": "proj", "roots": {"windows": r"Z:\proj", "linux": "/new"}}
    assert farm.api.put(f"/storage-locations/{location_id}", json=changed).status_code == 200
    gate.touch()
    farm.wait_for_job(job_id)
    assert farm.log(second) == "/new/a\n"


def test_doubtful_roots_are_reported_and_an_ambiguous_one_holds_the_job(farm):
    farm.start_worker()
    relative = farm.sqi("locations", "set", "rel", "--root", "linux=mnt/x", expect=2)
    assert "the path is relative" in relative.stderr
    shared = ("--root", r"windows=Z:\proj", "--root")
    assert not farm.sqi("locations", "set", "a", *shared, "linux=/mnt/proj").stderr
    second = farm.sqi("locations", "set", "b", *shared, "linux=/mnt/other", "--root", "linx=/x")
    assert r"locations a and b map Z:\proj to different places" in second.stderr
    assert "If you meant linux" in second.stderr

    parameters = [{"name": "Out", "type": "PATH"}]
    file = farm.write_template(job_template(python_step("pass"), parameterDefinitions=parameters))
    submitted = farm.sqi("submit", file, "-p", r"Out=Z:\proj\a")
    assert "cannot run on workers that cannot map a path" in submitted.stderr
    assert "waits" not in submitted.stderr
    job = farm.get(f"/jobs/{submitted.stdout.strip()}")
    assert job["status"] == "pending"
    assert "storage locations a and b map to different places" in job["waiting_reason"]
