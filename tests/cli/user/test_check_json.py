"""`sqi check --json`. The add-on's tests cover it for scenes."""

import json

from tests.support.farm import job_template, python_step

OUT = {"name": "Out", "type": "STRING"}


def test_a_template_gives_its_advice_and_the_farms_answer(farm, sqi):
    farm.write_template(job_template(python_step("pass"), parameterDefinitions=[OUT]))

    result = json.loads(sqi("check", "job.json", "--json").stdout)

    assert (result["is_valid"], result["missing_parameters"]) == (True, ["Out"])
    (step,) = result["steps"]
    assert (step["name"], step["worker_count"], result["server_error"]) == ("Work", 0, None)
    assert step["reasons"][0]["kind"] == "no_workers"


def test_an_environment_has_no_steps_and_a_broken_template_no_result(farm, sqi):
    environment = {"name": "Studio", "variables": {"SHOW": "moth"}}
    farm.write_template({"specificationVersion": "environment-2023-09", "environment": environment})
    result = json.loads(sqi("check", "job.json", "--json").stdout)
    assert (result["is_valid"], result["steps"]) == (True, [])

    farm.write_template(job_template())
    assert sqi("check", "job.json", "--json", expect=2).stdout == ""
