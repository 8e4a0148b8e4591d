import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from sqi.cli.user.main import sqi
from sqi.errors import NotFoundError
from tests.support.farm import TIMEOUT_S, command_path, job_template, python_step, wait_until

ENVIRONMENT = {
    "specificationVersion": "environment-2023-09",
    "environment": {"name": "Show", "variables": {"SHOW": "moth"}},
}


def run(*arguments, expect=0):
    """In this process, since a new one for each of so many commands is slow."""
    result = CliRunner().invoke(sqi, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.stdout


def run_json(*arguments):
    return json.loads(run(*arguments, "--json"))


def test_farms_queues_and_locations_are_set_listed_and_removed(farm):
    run("farms", "set", "features", "--max-tasks", 9, "--max-attempts", 5)
    features = run_json("farms", "set", "features", "--max-attempts", "inherit")
    assert (features["max_concurrent_tasks"], features["max_attempts"]) == (9, None)

    environment = farm.write_template(ENVIRONMENT, "show.json")
    run("queues", "set", "finals", "--priority", -3)
    run("queues", "set", "features/finals", "--environment", environment, "--retry-delay", "2m")
    run("queues", "pause", "features/finals")
    queue = run_json("queues", "set", "Features/Finals", "--priority", 7)
    assert (queue["farm_id"], queue["paused"]) == (features["id"], True)
    assert (queue["retry_delay_seconds"], queue["environments"][0]["source"]) == (120, "show.json")
    rows = [row.split()[:3] for row in run("queues").splitlines()]
    assert ["finals", "active", "-3"] in rows
    assert ["features/finals", "paused", "7"] in rows
    assert not run_json("queues", "set", "features/finals", "--no-environments")["environments"]
    with pytest.raises(NotFoundError, match="finals"):
        run("queues", "resume", "finels")
    run("queues", "remove", "finals", "features/finals")
    assert "finals" not in [queue["name"] for queue in run_json("queues")]

    run("locations", "set", "proj", "--root", "default=/mnt/proj", "--root", "mac=/Volumes/p")
    run("locations", "set", "proj", "--root", r"win=Z:\proj", "--root", "Mac=")
    assert run_json("locations")[0]["roots"] == {"default": "/mnt/proj", "win": r"Z:\proj"}
    assert r"Z:\proj" in run("locations", "list")
    run("locations", "set", "proj", "--root", "/mnt/proj", expect=2)
    run("locations", "compute", "set", "annex")
    assert [each["name"] for each in run_json("locations", "compute")] == ["annex"]
    run("locations", "remove", "proj")
    assert run_json("locations") == []


@pytest.mark.own_server
def test_a_product_is_submitted_held_and_rendered_again(farm):
    farm.start_worker()
    code = "import os; print('frame {{Task.Param.Frame}} of', os.environ['SHOW'])"
    encode = python_step("pass", "Encode", dependencies=[{"dependsOn": "Render"}])
    template = farm.write_template(job_template(python_step(code, "Render", frames="1-3"), encode))
    environment = farm.write_template(ENVIRONMENT, "show.json")
    run("products", "add", "studio/moth", template, "--title", "Moth")
    replaced = run_json("products", "add", "studio/moth", template, "--replace", "--version", 2)
    assert (replaced["title"], replaced["version"]) == ("Moth", "2")
    assert run("products", "show", "studio/moth", "--template") == template.read_text()
    assert "--product studio/moth" in run("products", "show", "studio/moth")
    assert "studio/moth" in run("products")

    run("queues", "set", "held")
    run("queues", "pause", "held")
    submit = ("submit", "--product", "studio/moth", "--environment", environment)
    first = run(*submit, "--queue", "held", "--name", "First", "--failure-limit", 4).strip()
    second = run(*submit, "--depends-on", first[:6]).strip()
    assert "held (paused)" in run("job", first)
    assert f"{first[:8]} (First), pending" in run("job", second)
    assert [job["id"] for job in run_json("jobs", "--queue", "held")] == [first]
    run("cancel", second)
    run("products", "remove", "studio/moth")
    assert "studio/moth" not in run("products")

    run("pause", first[:6])
    run("priority", first[:6], 80)
    job = farm.get(f"/jobs/{first}")
    assert (job["status"], job["priority"], job["failure_limit"]) == ("paused", 80, 4)
    assert "Nothing was queued" in run("requeue", first, "--frames", 2)
    run("resume", first[:6])
    run("queues", "resume", "held")
    farm.wait_for_job(first)

    run("queues", "pause", "held")
    report = run("requeue", first[:6], "--frames", 2)
    assert "Render: 1 of 3 tasks to run\n  Encode: 1 of 1 task to run" in report
    run("queues", "resume", "held")
    farm.wait_for_job(first)
    assert [len(farm.attempts(task["id"])) for task in farm.tasks(first)] == [1, 2, 1, 2]
    assert run("logs", first).count("frame 2 of moth") == 2

    failing = farm.write_template(job_template(python_step("raise SystemExit(1)")))
    parked = run("submit", failing, "--failure-limit", 1).strip()
    wait_until(lambda: farm.get(f"/jobs/{parked}")["park_reason"], "the job to park")
    assert f"1 failed attempt; `sqi resume {parked[:8]}`" in run("job", parked)

    for arguments in (["logs", first], ["jobs", "--json"], ["queues"], ["--help"]):
        reader, writer = os.pipe()
        os.close(reader)  # as `head` does once it has enough
        command = [command_path("sqi"), *arguments]
        result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=TIMEOUT_S)
        os.close(writer)
        assert result.stderr == b""


def test_run_takes_environments_and_value_files_and_names_adaptive_chunks(idle_farm):
    step = python_step("import os; print('{{Task.Param.Frame}} of', os.environ['SHOW'])")
    chunks = {"defaultTaskCount": 3, "targetRuntimeSeconds": 60, "rangeConstraint": "CONTIGUOUS"}
    frames = {"name": "Frame", "type": "CHUNK[INT]", "range": "{{Param.Frames}}", "chunks": chunks}
    step["parameterSpace"] = {"taskParameterDefinitions": [frames]}
    parameters = [{"name": "Frames", "type": "STRING"}]
    idle_farm.write_template(
        job_template(step, extensions=["TASK_CHUNKING"], parameterDefinitions=parameters)
    )
    idle_farm.write_template(ENVIRONMENT, "show.json")
    idle_farm.write_template({"Frames": "1-3"}, "values.json")
    result = idle_farm.sqi(
        "run", "job.json", "--environment", "show.json", "--parameters", "values.json"
    )
    assert "1-3 of moth" in result.stdout
    assert " and 2 more on " in result.stderr
