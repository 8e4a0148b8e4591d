"""The checks of a scene, on the real Blender, for the scenes of tests/support/scene_cases.py."""

import json
import subprocess
from pathlib import Path

import pytest

from sqi.integrations.blender import inside
from tests.support.programs import PROJECT_DIR, require_program

pytestmark = pytest.mark.process

JUDGE = PROJECT_DIR / "tests" / "support" / "judge_scenes.py"
SAMPLE = """
    image_texture unconnected_node frame_of_a_sequence frame_of_a_sequence_that_is_not_rendered
    linked_object excluded_collection engine_of_an_add_on cloth baked_cloth python_driver
    script_that_adds_a_panel
""".split()  # noqa: SIM905


def judge(blender, folder, mode, cases=()):
    require_program("ffmpeg")
    options = ["-b", "--factory-startup", "-Y", "--python-exit-code", "1", "--python", JUDGE]
    arguments = [Path(inside.__file__).parent, folder, mode, *cases]
    subprocess.run([blender, *options, "--", *arguments], check=True)
    return json.loads((folder / "results.json").read_text())


def is_right(result):
    if "error" in result or result["picture_changed"] not in (None, result["shows"]):
        return False
    if result["kind"] is None:
        return result["problems"] == []
    if len(result["problems"]) != 1:
        return False
    (problem,) = result["problems"]
    return (
        problem["kind"] == result["kind"]
        and problem["is_failure"] == (result["kind"] != "unbaked-simulation")
        and all(word in problem["message"] for word in result["words"])
    )


def test_the_commonest_faults_are_named_and_their_sound_twins_are_clean(tmp_path):
    results = judge(require_program("blender"), tmp_path, "check", SAMPLE)
    assert sorted(results) == sorted(SAMPLE)
    assert {name: result for name, result in results.items() if not is_right(result)} == {}


@pytest.mark.slow
def test_a_file_is_missed_exactly_where_its_loss_changes_blenders_picture(blender, tmp_path):
    results = judge(blender, tmp_path, "render")
    assert {name: result for name, result in results.items() if not is_right(result)} == {}
    verdicts = [result["picture_changed"] for result in results.values()]
    assert verdicts.count(True) >= 35
    assert verdicts.count(False) >= 50
