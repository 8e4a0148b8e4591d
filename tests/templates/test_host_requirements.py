import pytest

from sqi.errors import InputError
from sqi.model.matching.requirements import AmountNeed, AttributeNeed
from sqi.templates.prepare import prepare_job

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
extensions: [EXTENSIONS]
name: Job
parameterDefinitions:
  - {name: Version, type: STRING, default: "20.5"}
  - {name: Release, type: FLOAT, default: 22.10}
  - {name: Cores, type: INT, default: 4}
steps:
  - name: Render
    script: {actions: {onRun: {command: echo}}}
    hostRequirements: BLOCK
"""


def requirements(block, extensions="TASK_CHUNKING", **values):
    text = TEMPLATE.replace("BLOCK", block).replace("EXTENSIONS", extensions)
    return prepare_job(text, values, "job.yaml").steps[0].requirements


@pytest.mark.parametrize(
    ("name", "typed", "expected_name", "expected"),
    [
        ("attr.worker.tag.Houdini-20.5", "[true]", "attr.worker.tag.houdini-20.5", ("true",)),
        ("attr.tag.maya", "[on, 010, True]", "attr.worker.tag.maya", ("on", "010", "True")),
        ("attr.worker.tag.3ds max", '[""]', None, ("",)),
        ("attr.worker.os.version", "[22.10]", None, ("22.10",)),
        ("attr.worker.os.family", "[darwin]", None, ("darwin",)),
        ("attr.worker.tag.houdini", '[">=20.0,<21"]', None, (">=20.0,<21",)),
        ("studio:attr.never.heard.of", "[A]", None, ("A",)),
        ("attr.worker.os.version", '["{{Param.Release}}"]', None, ("22.10",)),
        ("attr.tag.h-{{Param.Version}}", "[x]", "attr.worker.tag.h-20.5", ("x",)),
    ],
)
def test_attributes_keep_what_was_typed(name, typed, expected_name, expected):
    found = requirements(f"{{attributes: [{{name: '{name}', anyOf: {typed}, allOf: {typed}}}]}}")
    assert found.attributes == (AttributeNeed(expected_name or name, expected, expected),)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("name: amount.worker.usagepool.x, min: 1", AmountNeed("amount.worker.usagepool.x", 1)),
        ("name: Amount.Worker.vCPU, min: .5, max: '2'", AmountNeed("amount.worker.vcpu", 0.5, 2)),
        ("name: amount.worker.vcpu, max: 8", AmountNeed("amount.worker.vcpu", 1, 8)),
        ("name: amount.worker.gpu, max: 2", AmountNeed("amount.worker.gpu", 0, 2)),
        ("name: amount.a, min: '{{Param.Cores}}'", AmountNeed("amount.a", 4)),
    ],
)
def test_amounts(entry, expected):
    assert requirements(f"{{amounts: [{{{entry}}}]}}", "FEATURE_BUNDLE_1").amounts == (expected,)


def test_expressions_need_their_extension():
    block = "{attributes: [{name: attr.a, anyOf: ['{{ Param.Cores * 2 }}']}]}"
    assert requirements(block, "EXPR", Cores="3").attributes[0].any_of == ("6",)
    with pytest.raises(InputError, match="cannot resolve"):
        requirements(block)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("{}", "asks for nothing"),
        ("{attributes: []}", "list is empty"),
        ("{atributes: []}", "did you mean 'attributes'"),
        ("{attributes: [5]}", "key: value"),
        ("{attributes: [{anyOf: [a]}]}", "'name' is missing"),
        ("{attributes: [{name: maya, anyOf: [a]}]}", "like attr.worker.tag.maya"),
        ("{attributes: [{name: attr.worker.tag., anyOf: [a]}]}", "not a name"),
        ("{attributes: [{name: amount.a, anyOf: [a]}]}", "not a name"),
        ("{attributes: [{name: attr.a}]}", "add 'anyOf' or 'allOf'"),
        ("{attributes: [{name: attr.a, anyOf: 'true'}]}", "must be a list"),
        ("{attributes: [{name: attr.a, anyOf: []}]}", "give 1 to 50"),
        ("{attributes: [{name: attr.a, anyOf: [[a]]}]}", "single value"),
        ("{attributes: [{name: attr.a, anyOf: ['{{Param.Nope}}']}]}", "Undefined variable"),
        ("{amounts: [{name: amount.a, min: 1}, {name: amount.A, min: 2}]}", "already required"),
        ("{amounts: [{name: amount.a}]}", "add 'min' or 'max'"),
        ("{amounts: [{name: amount.a, min: 16GB}]}", "without a unit"),
        ("{amounts: [{name: amount.a, min: -1}]}", "0 or more"),
        ("{amounts: [{name: amount.a, min: nan}]}", "not an amount"),
        ("{amounts: [{name: amount.a, max: 0}]}", "allows nothing"),
        ("{amounts: [{name: amount.a, min: 3, max: 2}]}", "min 3 is above max 2"),
        ("{amounts: [{name: amount.a, min: '{{Param.Cores}}'}]}", "add FEATURE_BUNDLE_1"),
    ],
)
def test_a_malformed_block_is_refused_with_its_place(block, message):
    with pytest.raises(InputError, match=message) as refusal:
        requirements(block)
    assert str(refusal.value).startswith("job.yaml:11: steps[0].hostRequirements")
