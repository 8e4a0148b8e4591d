"""`sqi fleet run` with real workers, on a cloud of shell scripts."""

import json

import pytest

from tests.support.farm import command_path, job_template, python_step, wait_until
from tests.support.fleets.command_rig import CommandRig


@pytest.mark.own_server
def test_a_fleet_grows_for_a_job_and_shrinks_to_nothing(farm, tmp_path):
    (tmp_path / "cloud").mkdir()
    with CommandRig(tmp_path / "cloud") as rig:
        entry = {"name": "cpu", "max_workers": 2, "cpus": 1, "idle_timeout": "1s"}
        entry["env"] = {"SQI_WORKER_CAPABILITY_TAGS": "cloud=true"}
        config = tmp_path / "my fleets.yaml"
        config.write_text(json.dumps({"fleets": [entry | rig.entry(command_path("sqi-worker"))]}))
        run = ("fleet", "run", "--config", f'"{config}"')
        assert "Fleet cpu would start 1 worker, to learn" in farm.sqi(*run, "--dry-run").stdout
        assert (farm.get("/fleets"), rig.history()) == ([], [])

        token = farm.api.post("/tokens", json={"role": "fleet"}).json()["token"]
        env = {"SQI_SERVER_URL": farm.url, "SQI_TOKEN": token}
        code = "import os; assert not {'SQI_TOKEN', 'SQI_WORKER_JOIN_TOKEN'} & set(os.environ)"
        step = python_step(code, frames="1-3", attributes={"attr.worker.tag.cloud": ["true"]})
        job = farm.submit(job_template(step, name="Shot"))
        controller = farm.spawn("controller", "sqi", *run, env=env)
        farm.wait_for_job(job)
        wait_until(lambda: not rig.listings() and not farm.get("/workers")["total"], "no workers")
        controller.terminate()
        assert controller.wait(60) == 0
        assert "fleet cpu: it offers 1 CPU" in farm.output("controller")
        assert farm.get("/fleets")[0]["status"] == "uncontrolled"

        job = farm.submit(job_template(step, name="Shot"))
        assert farm.sqi(*run, "--dry-run").stdout.splitlines() == [
            "Fleet cpu would start 2 workers",
            f"  - 2 workers for step Work of Shot ({job[:8]}): "
            "3 waiting tasks of unknown length, 1 to a worker",
            "  - max_workers is 2",
        ]
