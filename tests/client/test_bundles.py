"""Job bundles from another system's submitter, on a real farm."""

import json

import pytest

from sqi.client import Template
from sqi.errors import InputError
from tests.support.farm import job_template, python_step

CONDA = {
    "specificationVersion": "environment-2023-09",
    "parameterDefinitions": [{"name": "CondaPackages", "type": "STRING", "default": "none"}],
    "environment": {"name": "Conda", "variables": {"PACKAGES": "{{Param.CondaPackages}}"}},
}


def write_bundle(folder, values):
    step = python_step("import os; print('packages:', os.environ.get('PACKAGES'))")
    listed = [{"name": name, "value": value} for name, value in values.items()]
    (folder / "template.json").write_text(json.dumps(job_template(step)))
    (folder / "parameter_values.json").write_text(json.dumps({"parameterValues": listed}))
    return str(folder)


@pytest.mark.process
def test_a_suspended_bundle_waits_and_its_queue_gets_the_parameters_that_it_has(
    module_farm, tmp_path
):
    farm = module_farm
    farm.start_server()
    farm.start_worker()
    (tmp_path / "conda.json").write_text(json.dumps(CONDA))
    farm.sqi("queues", "set", "conda", "--environment", str(tmp_path / "conda.json"))
    values = {"CondaPackages": "blender=4.2", "RezPackages": ""}
    bundle = write_bundle(tmp_path, values | {"deadline:targetTaskRunStatus": "SUSPENDED"})
    job_id = farm.sqi("submit", bundle, "--queue", "conda", "--priority", "90").stdout.strip()
    farm.sqi("submit", write_bundle(tmp_path, values), "--wait")
    (task,) = farm.tasks(job_id)
    assert (farm.get(f"/jobs/{job_id}")["status"], farm.attempts(task["id"])) == ("paused", [])
    farm.sqi("resume", job_id)
    farm.wait_for_job(job_id)
    assert "packages: blender=4.2" in farm.log(task["id"])


def test_a_misspelt_status_is_refused(tmp_path):
    with pytest.raises(InputError, match="write READY or SUSPENDED"):
        Template.from_file(write_bundle(tmp_path, {"deadline:targetTaskRunStatus": "PAUSED"}))
