"""Scripts into commands, above all where the specification and openjd-sessions differ."""

import os

import pytest

from sqi.model.paths import PathRule
from sqi.model.plan import Parameter, StepPlan
from sqi.worker.execution.runner.scripts.files import provide_file
from sqi.worker.execution.runner.scripts.path_mapping import PathMapping
from sqi.worker.execution.runner.scripts.script import Script
from sqi.worker.execution.runner.scripts.symbols import Symbols

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX paths and files")


def resolve(value=None, let=(), rules=(), **action):
    plan = StepPlan(job_name="job", step_name="step", script={}, symbols="")
    symbols = Symbols(plan, "", ["EXPR"], PathMapping(rules), {})
    definition = {"let": let, "actions": {"onRun": {"command": "x", **action}}}
    parameters = symbols.parameters({"X": value} if value else {}, "Task.")
    return Script(definition, symbols, "", "task").prepare("onRun", parameters)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("C", ["7-8"]),
        ("alias + '.exr'", ["7-8.exr"]),
        ("'é' + C + '/' + string(len(C))", ["é7-8/2"]),
        ("[repr_py(C),\n  C.string(), repr_sh(C)]", ["'7-8'", "7-8", "7-8"]),
        ("C if C[0] == 7 else null", ["7-8"]),
        ("list(C)", ["7", "8"]),
        ("[1] + C", ["1", "7", "8"]),
        ("range_expr(list(C))", ["7,8"]),
        ("C.split('-')[1]", ["8"]),
        ("len(range_expr(C))", ["2"]),
    ],
)
def test_a_chunk_is_a_range_that_keeps_its_own_form_as_text(expression, expected):
    argument = "{{ " + expression.replace("C", "Task.Param.X") + " }}"
    command = resolve(Parameter("CHUNK[INT]", "7-8"), ["alias = Task.Param.X"], args=[argument])
    assert command.arguments[1:] == expected


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (" {{ 'a' }} ", [" a "]),
        ("{{ ['-q', 5] }}", ["-q", "5"]),
        ("{{ [1, 2] }}\n", ["1", "2"]),
        ("={{ [1, 2] }}{{ null }}", ["=[1, 2]"]),
        ("{{ '' }}", [""]),
    ],
)
def test_arguments(argument, expected):
    assert resolve(args=[argument]).arguments[1:] == expected


@pytest.mark.parametrize(
    ("timeout", "seconds"), [("{{ ' 60 ' }}", 60), ("{{ 120 / 2 }}", 60), ("{{ null }}", None)]
)
def test_timeout_may_be_any_whole_number(timeout, seconds):
    assert resolve(timeout=timeout).timeout_s == seconds


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"timeout": "{{ 0 }}"}, "timeout is '0'; give a whole number"),
        ({"timeout": "{{ 1.5 }}"}, "timeout is '1.5'"),
        ({"timeout": "{{ '6 0' }}"}, "timeout is '6 0'"),
        ({"cancelation": {"mode": "{{ 'KILL' }}"}}, "mode is 'KILL'; give TERMINATE"),
        ({"cancelation": {"mode": "TERMINATE", "notifyPeriodInSeconds": 5}}, "must be null"),
        ({"cancelation": {"mode": "x", "notifyPeriodInSeconds": "{{ 601 }}"}}, "1 to 600"),
        ({"let": ["a = 1 // 0"]}, r"let a: cannot evaluate \{\{ 1 // 0 \}\}: .* zero"),
        ({"args": ["{{ fail('no scene') }}"]}, "no scene"),
    ],
)
def test_a_field_that_cannot_be_resolved_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        resolve(**action)


@posix_only
def test_the_longest_rule_maps_parameters_and_expressions_alike():
    rules = [PathRule("WINDOWS", "Z:/", "/z/"), PathRule("WINDOWS", r"Z:\proj", "/proj")]
    arguments = ["{{Task.Param.X}}", "{{ apply_path_mapping(Task.RawParam.X) }}"]
    command = resolve(Parameter("PATH", r"z:\PROJ\a.exr"), rules=rules, args=arguments)
    assert command.arguments[1:] == ["/proj/a.exr"] * 2


@posix_only
def test_a_file_is_written_only_if_it_differs_and_never_through_a_link(tmp_path):
    path, other = tmp_path / "files" / "a", tmp_path / "other"
    provide_file(str(path), b"one")
    os.utime(path, (1, 1))
    provide_file(str(path), b"one")
    assert path.stat().st_mtime == 1
    path.write_bytes(b"two")
    provide_file(str(path), b"one")
    assert path.read_bytes() == b"one"
    path.rename(other)
    path.symlink_to(other)
    provide_file(str(path), b"new")
    assert (path.read_bytes(), other.read_bytes()) == (b"new", b"one")
