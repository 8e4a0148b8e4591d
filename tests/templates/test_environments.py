import json

import pytest

from sqi.errors import InputError
from sqi.model.plan import TemplateText
from sqi.templates.checking import check_environments, check_job
from sqi.templates.prepare import prepare_job
from tests.support.template_samples import job_document

HOOK = {"command": "echo"}
WRAPS = {"actions": {"onWrapEnvEnter": HOOK, "onWrapTaskRun": HOOK, "onWrapEnvExit": HOOK}}


def environment(name, *definitions, body=None, **more):
    """The parameter definitions are on line 3, and the environment is on the last."""
    document = {
        "specificationVersion": "environment-2023-09",
        "extensions": more.get("extensions"),
        "parameterDefinitions": list(definitions) or None,
        "environment": {"name": name, **(body or {"variables": {"A": "b"}})},
    }
    lines = (f"{key}: {json.dumps(value)}" if value else "" for key, value in document.items())
    return TemplateText("\n".join(lines), f"{name}.yaml")


def size(kind="INT", **more):
    return {"name": "Size", "type": kind, **more}


def job_text(*definitions, **more):
    declared = {"parameterDefinitions": list(definitions)} if definitions else {}
    return json.dumps(job_document(**declared, **more))


def test_they_come_before_the_jobs_own_and_keep_their_extensions():
    wrapper = environment("Wrap", body={"script": WRAPS}, extensions=["WRAP_ACTIONS", "EXPR"])
    text = job_text(jobEnvironments=[{"name": "Own", "variables": {"A": "b"}}])
    plan = prepare_job(text, {}, environments=[environment("Queue"), wrapper]).steps[0].plan
    assert [(one.definition["name"], one.extensions) for one in plan.environments] == [
        ("Queue", ()),
        ("Wrap", ("WRAP_ACTIONS", "EXPR")),
        ("Own", ()),
    ]
    assert plan.extensions == ()


@pytest.mark.parametrize(
    ("in_job", "given", "expected"),
    [([], {}, "2"), ([size()], {}, "2"), ([size(default=3)], {}, "3"), ([], {"Size": "4"}, "4")],
)
def test_the_last_default_wins(in_job, given, expected):
    environments = [environment("A", size(default=1)), environment("B", size(default=2))]
    job = prepare_job(job_text(*in_job), given, environments=environments)
    assert job.parameters == {"Size": expected}


@pytest.mark.parametrize(
    ("in_job", "given", "message"),
    [
        ([], {}, r"^A.yaml:3: .*Size has no value"),
        ([size()], {"Size": "9"}, r"^A.yaml:3: .*cannot be '9'.*at most 5"),
        ([size(minValue=3)], {"Size": "2"}, r"^job.json:1: .*cannot be '2'.*at least 3"),
        ([size("STRING")], {}, r"^job.json:1: .*conflicts .* A.yaml:3: .*INT and STRING"),
        ([size(minValue=6)], {}, r"^job.json:1: .*conflicts .* A.yaml:3: .*minValue \(6\)"),
        ([size(default=6)], {}, r"^job.json:1: .*conflicts .* A.yaml:3: .*default"),
        ([], {"Size": "1", "size": "1"}, r"no parameter 'size'; did you mean 'Size'"),
    ],
)
def test_a_value_must_suit_every_definition(in_job, given, message):
    limited = environment("A", size(maxValue=5))
    with pytest.raises(InputError, match=message):
        prepare_job(job_text(*in_job), given, "job.json", environments=[limited])


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (environment("B", body={"variables": {"A": "{{Param.Size}}"}}), r"^B.yaml:4: .*Param.Size"),
        (environment("B", body={"script": WRAPS}), r"^B.yaml:4: .*WRAP_ACTIONS"),
        (environment("B", body={"variables": {"SQI_FAIL_ON": "("}}), r"^B.yaml:4: .*RE2"),
        (TemplateText(job_text(), "B.yaml"), r"^B.yaml:1: .*not an environment template"),
    ],
)
def test_a_fault_is_placed_in_its_own_file(faulty, message):
    with pytest.raises(InputError, match=message):
        check_environments([faulty, environment("A", size())], {})


def test_two_wrappers_are_refused():
    wrappers = [
        environment(name, body={"script": WRAPS}, extensions=["WRAP_ACTIONS", "EXPR"])
        for name in "AB"
    ]
    with pytest.raises(InputError, match=r"^B.yaml:4: .*only one .*'A' \(A.yaml:4\)"):
        prepare_job(job_text(), {}, environments=wrappers)


def test_log_patterns_may_come_from_an_environment():
    body = {"variables": {"SQI_FAIL_ON": "over {{Param.Size}}"}}
    job = prepare_job(job_text(), {}, environments=[environment("A", size(default=2), body=body)])
    assert job.steps[0].plan.fail_patterns == ("over 2",)


def test_a_stand_in_suits_every_definition():
    environments = [environment("A", size(allowedValues=[1, 2, 3]))]
    checked = check_job(job_text(size(allowedValues=[4, 3])), {}, "job", environments)
    assert checked.placeholders == {"Size": "3"}
