"""The cases of OpenJD's conformance suite that run a job, through `sqi submit` and a worker."""

import json
import sys

import pytest
import yaml

from tests.support.farm import TERMINAL, wait_until
from tests.support.programs import require_public_data

pytestmark = [
    pytest.mark.slow,
    pytest.mark.own_server,
    pytest.mark.skipif(sys.platform != "linux", reason="the locations are for a Linux worker"),
]

# On purpose: the job gets a warning, and the task's work is kept.
DIFFERENT = {"wrap-failed-exit-hook-own-onexit-still-runs": ["the job is completed"]}


def submit(farm, case):
    """The job's id, or None if it is refused."""

    def file(name, content):
        (farm.root / name).write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
        return farm.root / name

    arguments = [file("job.yaml", case["template"]), "--max-attempts", 1, "--json"]
    for index, environment in enumerate(case.get("environments", ())):
        arguments += ["--environment", file(f"environment{index}.yaml", environment)]
    if "parameters" in case:
        arguments += ["--parameters", file("values.yaml", case["parameters"])]
    result = farm.run("sqi", "submit", *arguments)
    assert "Traceback" not in result.stderr, result.stderr
    return None if result.returncode else json.loads(result.stdout)["id"]


def faults_of(farm, case, is_invalid):
    if (job_id := submit(farm, case)) is None:
        return [] if is_invalid else ["it is refused"]
    wait_until(lambda: farm.get(f"/jobs/{job_id}")["status"] in TERMINAL, "the job to end")
    expected, tasks = case.get("expected", {}), farm.tasks(job_id)
    status = farm.get(f"/jobs/{job_id}")["status"]
    log = "".join(farm.log(task["id"]) for task in tasks)

    def texts(key):
        return expected.get(key, []) + expected.get(f"{key}_posix", [])

    faults = [f"no {text!r} in {log!r}" for text in texts("output") if text not in log]
    faults += [f"{text!r} is in the log" for text in texts("forbidden") if text in log]
    if status != ("failed" if is_invalid or "taskFailure" in expected else "completed"):
        faults.append(f"the job is {status}")
    if (code := expected.get("taskFailure", {}).get("exitCode")) is not None:
        codes = [it["exit_code"] for task in tasks for it in farm.attempts(task["id"])]
        faults += [] if code in codes else [f"the exit codes are {codes}"]
    return faults


def test_every_case_passes_but_for_a_failed_exit(farm):
    paths = sorted(require_public_data("conformance").rglob("*.test.yaml"))
    assert paths
    farm.start_worker()
    found = {}
    for path in paths:
        case = yaml.safe_load(path.read_text("utf-8"))
        if "posix" not in case.get("runOn", ["posix"]):
            continue
        locations = []
        for index, rule in enumerate(case.get("pathMapping", ())):
            roots = {"submitter": rule["source_path"], "linux": rule["destination_path"]}
            added = farm.api.post("/storage-locations", json={"name": f"l{index}", "roots": roots})
            locations.append(added.raise_for_status().json()["id"])
        if faults := faults_of(farm, case, ".invalid." in path.name):
            found[path.name.removesuffix(".test.yaml")] = faults
        for location in locations:
            farm.api.delete(f"/storage-locations/{location}").raise_for_status()
    assert found == DIFFERENT
