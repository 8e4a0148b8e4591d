import copy
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from sqi.errors import InputError
from sqi.integrations.presets import read_preset
from sqi.model.parameter_errors import ParameterError
from sqi.templates.prepare import prepare_job
from tests.support.template_samples import job_document, prepared

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
extensions: [EXPR]
name: Shot {{Param.Frames}}
parameterDefinitions:
  - {name: Frames, type: STRING}
  - {name: Samples, type: INT, default: 8, minValue: 1}
  - {name: Gamma, type: FLOAT, default: 2.20}
  - {name: Output, type: PATH, default: /out}
  - {name: Weights, type: "LIST[FLOAT]", default: [0.5]}
  - {name: Draft, type: BOOL, default: false}
steps:
  - name: Encode
    dependencies:
      - dependsOn: Render
    script: {actions: {onRun: {command: ffmpeg}}}
  - name: Render
    hostRequirements: {attributes: [{name: attr.tag.blender, anyOf: [true]}]}
    parameterSpace:
      taskParameterDefinitions:
        - {name: Frame, type: INT, range: "{{Param.Frames}}"}
      combination: Frame
    script:
      actions:
        onRun:
          command: blender
          args: [-f, "{{Task.Param.Frame}}"]
"""


def prepare(text=TEMPLATE, **values):
    return prepare_job(text, {"Frames": "1-3", **values}, "job.yaml")


def test_a_job_has_its_effective_values_and_steps_in_template_order():
    job = prepare(Samples=" 16", Draft="yes")
    assert (job.name, job.template_format) == ("Shot 1-3", "yaml")
    assert job.parameters == {
        "Frames": "1-3",
        "Samples": "16",
        "Gamma": "2.20",
        "Output": "/out",
        "Weights": "[0.5]",
        "Draft": "true",
    }
    steps = [(step.name, step.depends_on, step.tasks.count) for step in job.steps]
    assert steps == [("Encode", (1,), 1), ("Render", (), 3)]
    assert prepare(**job.parameters) == job


def test_json_gives_the_same_job():
    job = prepare(json.dumps(yaml.safe_load(TEMPLATE), indent="\t"), Gamma="1")
    assert job.template_format == "json"
    assert job.steps == prepare(Gamma="1").steps


@pytest.mark.parametrize("path", ["s3://bucket/a", "C:/renders/", "Z:\\a b\\", "//frame_####"])
def test_paths_reach_the_plan_untouched(path):
    assert prepare(Output=path).steps[0].plan.job_parameters["Output"].value == path


def test_jobs_can_be_prepared_in_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        jobs = pool.map(lambda last: prepare(Frames=f"1-{last}"), range(1, 17))
    assert [job.steps[1].tasks.count for job in jobs] == list(range(1, 17))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"samples": "1"}, ":4: .*no parameter 'samples'; did you mean 'Samples'"),
        ({"Samples": "many"}, ":6: .*Samples cannot be 'many'.*give a whole number"),
        ({"Samples": "0"}, ":6: .*at least 1"),
        ({"Samples": "9" * 30}, ":6: .*64 bits"),
        ({"Samples": "1_000"}, ":6: .*not a plain"),
        ({"Gamma": "nan"}, ":7: .*finite"),
        ({"Output": "a\0b"}, ":8: .*NUL"),
        ({"Output": "\udcff"}, ":8: .*UTF-8"),
        ({"Weights": "1,2"}, ":9: .*Weights.*JSON list"),
        ({"Weights": "[NaN]"}, ":9: .*Weights"),
        ({"Draft": "maybe"}, ":10: .*Draft.*true or false"),
        ({"Frames": "5-"}, ":5: .*Frames: '5-' is no frame or range; write 12,40-45"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, message):
    with pytest.raises(InputError, match=f"^job.yaml{message}"):
        prepare(**values)


def test_a_range_that_is_not_of_frames_keeps_to_openjd_s_spelling():
    text = TEMPLATE.replace("Frames", "Seeds")
    with pytest.raises(InputError, match=r":20: .*range: with Seeds='5-1', .*such as 1-100"):
        prepare_job(text, {"Seeds": "5-1"}, "job.yaml")


@pytest.mark.parametrize(
    ("preset", "name", "value"),
    [
        ("blender-batch-render", "Frames", "abc"),
        ("blender-batch-render", "Frames", "1-9999999"),
        ("blender-batch-render", "Resolution", "large"),
        ("blender-batch-render", "Samples", "-1"),
        ("blender-batch-render", "Device", "tpu"),
        ("blender-batch-render", "Version", "latest"),
        ("nuke-script-render", "Frames", "1-999999999999"),
    ],
)
def test_a_bad_value_for_a_template_without_a_file_cites_no_line(preset, name, value):
    values = {"SceneFile": "/shot", "Frames": "1", name: value}
    with pytest.raises(ParameterError, match=f"^(parameter|with) {name}") as caught:
        prepare_job(read_preset(preset), values, "scene shot.blend")
    assert list(caught.value.advice_by_parameter) == [name]
    assert not re.search(r"\w\[\d|shot.blend|let binding|minValue|allowedValues", str(caught.value))


@pytest.mark.parametrize("kind", ["INT", "FLOAT"])
@pytest.mark.parametrize(("limit", "beyond"), [("minValue", "-1"), ("maxValue", "1")])
def test_a_limit_of_zero_holds(kind, limit, beyond):
    text = TEMPLATE.replace("INT, default: 8, minValue: 1", f"{kind}, {limit}: 0")
    assert prepare_job(text, {"Frames": "1", "Samples": "0"}).parameters["Samples"] == "0"
    with pytest.raises(ParameterError, match=r"Samples cannot be .* at (least|most) 0$"):
        prepare_job(text, {"Frames": "1", "Samples": beyond})


def test_a_missing_value_says_how_to_give_it():
    with pytest.raises(InputError, match=r"^job.yaml:5: .*give -p Frames=VALUE"):
        prepare_job(TEMPLATE, {}, "job.yaml")


@pytest.mark.parametrize(
    ("right", "wrong", "line", "message"),
    [
        ("jobtemplate", "environment", 1, "specificationVersion: this is not a job template"),
        ("[EXPR]", "[EXPR, NOPE]", 2, "NOPE; use any of TASK_CHUNKING"),
        ("Shot {{Param.Frames}}", "", 3, "name: the value is missing"),
        ("Shot {{Param.Frames}}", '"a\\tb"', 3, "name: this text is empty or has a line break"),
        ("name: Draft", "name: is-draft", 10, "use letters, digits and _"),
        ("type: STRING", "type: TEXT", 5, "'TEXT' is not a type here; use one of INT, FLOAT"),
        ("dependsOn: Render", "dependsOn: Rendr", 14, "did you mean 'Render'"),
        ("    host", "    dependencies: [{dependsOn: Encode}]\n    host", 11, "cycle"),
        ("combination: Frame", "combination: Frames", 21, "did you mean 'Frame'"),
        ("args:", "arg:", 26, "steps[1].script.actions.onRun.arg: unknown key; did you mean"),
        ("[-f,", "[-f, 010,", 26, 'args[1]: expected text; put it in quotes: "010"'),
        ("Task.Param.Frame", "Task.Param.Fram", 26, "Did you mean: Task.Param.Frame"),
        ("          command: blender\n", "", 24, "onRun: 'command' is missing"),
    ],
)
def test_a_fault_is_reported_at_its_line(right, wrong, line, message):
    with pytest.raises(InputError, match=f"^job.yaml:{line}: .*{re.escape(message)}"):
        prepare(TEMPLATE.replace(right, wrong))


@pytest.mark.parametrize("text", ["", "[]", "hello", "{}", "a: [", "specificationVersion: []"])
def test_what_is_no_template_is_refused(text):
    with pytest.raises(InputError, match=r"^job.yaml:1: "):
        prepare(text)


def with_each_part_replaced(data, replacement):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            for changed in (replacement, *with_each_part_replaced(data[key], replacement)):
                whole = copy.copy(data)
                whole[key] = changed
                yield whole


@pytest.mark.parametrize("replacement", [None, 5, "x", [], [5], {"a": {}}], ids=repr)
def test_any_odd_shape_is_accepted_or_refused_with_a_path(replacement):
    refusals = []
    for document in with_each_part_replaced(yaml.safe_load(TEMPLATE), replacement):
        try:
            prepare(json.dumps(document, indent=1))
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 40
    assert [text for text in refusals if not re.match(r"job.yaml:(?!1:)\d+: \w+", text)] == []


def test_a_timeout_with_a_unit_is_not_blamed_on_an_extension():
    script = {"actions": {"onRun": {"command": "echo", "timeout": "5m"}}}
    with pytest.raises(InputError, match="timeout: '5m' is not a whole number"):
        prepared(job_document({"script": script}))


def test_a_template_that_was_read_before_keeps_nothing_of_that_job():
    text = read_preset("blender-batch-render")
    first = {"SceneFile": "/a.blend", "Frames": "1-10", "ChunkSize": "5", "Version": "4.2"}
    second = {"SceneFile": "/b.blend", "Frames": "3"}
    prepare_job(text, first)
    with pytest.raises(InputError, match="Resolution"):
        prepare_job(text, second | {"Resolution": "large"})
    assert prepare_job(text, second) == prepare_job(text + "\n", second)
