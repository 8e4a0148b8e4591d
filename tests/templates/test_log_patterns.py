import json

import pytest

from sqi.errors import InputError
from sqi.templates.prepare import prepare_job
from tests.support.template_samples import SCRIPT, job_document


def document(job=None, step=None):
    steps = [{"name": "First", "script": SCRIPT}, {"name": "Second", "script": SCRIPT}]
    if step:
        steps[0]["stepEnvironments"] = [{"name": "Step", "variables": step}]
    environments = {"jobEnvironments": [{"name": "Job", "variables": job}]} if job else {}
    definitions = [{"name": "Extra", "type": "STRING", "default": ""}]
    return job_document(steps=steps, parameterDefinitions=definitions, **environments)


def plans(document, values=None, **patterns):
    job = prepare_job(json.dumps(document), values or {}, "job.json", **patterns)
    return [step.plan for step in job.steps]


def test_patterns_add_up_from_the_submission_the_job_and_the_step():
    job = {"SQI_FAIL_ON": "^Error: \r\n\n  \nsame\n", "SQI_RETRY_ON": "{{Param.Extra}}"}
    template = document(job, {"SQI_FAIL_ON": r"NaN \d{2}"})
    first, second = plans(template, {"Extra": "a\nb"}, fail_on=["same"], retry_on=["busy"])
    assert first.fail_patterns == ("same", "^Error: ", r"NaN \d{2}")
    assert second.fail_patterns == ("same", "^Error: ")
    assert first.retry_patterns == second.retry_patterns == ("busy", "a", "b")


def test_an_empty_variable_gives_no_pattern():
    first, _ = plans(document({"SQI_FAIL_ON": "{{Param.Extra}}", "SQI_RETRY_ON": ""}))
    assert first.fail_patterns == first.retry_patterns == ()


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        (["Error ("], "not valid RE2 (missing )"),
        (["(?<!no )error"], "no lookaround"),
        (["(a{999}){999}"], "not valid RE2"),
        (["error|"], "matches even an empty line"),
        ([""], "matches even an empty line"),
        (["a\nb"], "line break"),
        (["\udc80"], "not UTF-8"),
        (["a" * 501], "keep to 500"),
        ([f"e{number}" for number in range(21)], "more than 20 patterns"),
    ],
)
def test_a_bad_submitted_pattern_is_refused_quietly(patterns, cause, capfd):
    with pytest.raises(InputError, match=r"^retry_on: ") as caught:
        plans(document(), retry_on=patterns)
    assert cause in str(caught.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("fine\n{{Param.Extra}}", "with Extra='[', the pattern '[' is not valid RE2"),
        (".*", "the pattern '.*' matches even an empty line"),
        ("{{Session.WorkingDirectory}}", "cannot resolve"),
    ],
)
def test_a_bad_pattern_in_a_template_is_refused_with_its_place(variable, cause):
    with pytest.raises(InputError) as caught:
        plans(document(step={"SQI_FAIL_ON": variable}), {"Extra": "["})
    place = "job.json:1: steps[0].stepEnvironments[0].variables.SQI_FAIL_ON: "
    assert str(caught.value).startswith(place + cause)
