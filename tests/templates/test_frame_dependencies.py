import json
from pathlib import Path

import pytest

from sqi.errors import InputError
from sqi.model.frames.frame_links import FrameLink
from sqi.templates.checking import check_job
from sqi.templates.frame_dependencies import MAX_FRAME_LINKS, VARIABLE
from sqi.templates.prepare import prepare_job
from tests.support.farm import job_template, python_step

EXAMPLE = Path(__file__).parents[2] / "examples" / "render-and-comp.yaml"


def links(text, names=("Render",), frames="1-9", own_frames="1-9", values=None):
    earlier = [python_step("pass", name, frames=frames) for name in names]
    comp = python_step(
        "pass",
        "Comp",
        frames=own_frames,
        dependencies=[{"dependsOn": name} for name in names],
        stepEnvironments=[{"name": "Links", "variables": {VARIABLE: text}}],
    )
    blur = [{"name": "Blur", "type": "INT", "default": 2}]
    template = job_template(*earlier, comp, parameterDefinitions=blur)
    return prepare_job(json.dumps(template), values or {}).steps[-1].frame_links


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pass", [(0, 0, 0)]),
        ("Pass -1 +1", [(0, -1, 1)]),
        ("Pass 3", [(0, 3, 3)]),
        ("Pass 2", [(1, 0, 0)]),
        ("Pass 2 1 -1", [(1, -1, 1)]),
        ("'Pass' 2", [(0, 2, 2)]),
        ("  pass\t-{{Param.Blur}} 0\r\n\nPass 2\nPass 2\n", [(0, -2, 0), (1, 0, 0)]),
        ("", []),
    ],
)
def test_a_line_names_a_step_and_its_offsets(text, expected):
    assert links(text, ["Pass", "Pass 2"]) == tuple(FrameLink(*it) for it in expected)


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        ("Rendr", {}, r"'dependencies' \(Render\).*'Render -1 1'"),
        ("Render 1 2 3", {}, "at most two whole numbers"),
        ("Render 0.5", {}, "at most two whole numbers"),
        ("Comp", {}, "a step of this one's 'dependencies'"),
        ("Render\nRender 1", {}, "has a line already"),
        ("Render", {"frames": None}, "step 'Render' has no frames"),
        ("Render", {"own_frames": None}, "this step has no frames"),
        ("Render {{Param.Blur}}", {"values": {"Blur": "1000001"}}, "with Blur=.*too large"),
    ],
)
def test_a_faulty_line_is_refused_with_the_fix(text, more, cause):
    with pytest.raises(InputError, match=cause):
        links(text, **more)


def test_the_links_of_a_step_are_limited():
    names = [f"S{it}" for it in range(MAX_FRAME_LINKS + 1)]
    with pytest.raises(InputError, match="name fewer"):
        links("\n".join(names), names)


def test_the_variable_is_refused_outside_a_step():
    environments = [{"name": "All", "variables": {VARIABLE: "Work"}}]
    template = job_template(python_step("pass"), jobEnvironments=environments)
    with pytest.raises(InputError, match="move it to that step's 'stepEnvironments'"):
        prepare_job(json.dumps(template), {})


def test_a_check_passes_the_example_and_finds_the_line_at_fault():
    text = EXAMPLE.read_text()
    checked = check_job(text, {}, "job.yaml")
    assert (checked.job.steps[1].frame_links, checked.warnings) == ((FrameLink(0, -1, 1),), ())
    faulty = text.replace("Render -1 1", "|\n            Render\n            Sim 1")
    line = faulty.splitlines().index("            Sim 1") + 1
    with pytest.raises(InputError, match=rf"^job.yaml:{line}: .*{VARIABLE}: 'Sim 1'"):
        check_job(faulty, {}, "job.yaml")
