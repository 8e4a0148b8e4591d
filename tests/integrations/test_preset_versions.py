"""The presets on a worker with two versions of each stand-in, none of them on the PATH."""

import json

import pytest

from tests.support.preset_rig import run_preset, submit_preset
from tests.support.stand_ins import write_program

PROGRAMS = [
    "Nuke15.1v3/Nuke15.1",
    "Nuke15.1v10/Nuke15.1",
    "Nuke9.0v1/Nuke9.0",
    *(f"maya{year}/bin/{name}" for year in (2024, 2025) for name in ("maya", "Render")),
    *(f"hfs{it}/bin/{name}" for it in ("20.5.445", "21.0.100") for name in ("houdini", "hython")),
    "Blender 4.2.app/Contents/MacOS/Blender",
]
OWN_VALUES = {
    "blender-batch-render": {"OutputPath": "/out/"},
    "houdini-rop-render": {"RopPath": "karma1"},
    "maya-layer-render": {"OutputDir": "/out", "RenderLayer": "fg"},
    "maya-scene-render": {"OutputDir": "/out"},
    "nuke-script-render": {},
    "nuke-write-render": {"WriteNode": "Write1"},
}


@pytest.fixture(scope="module")
def farm(module_farm):
    home = module_farm.root
    for program in PROGRAMS:
        (home / program).parent.mkdir(parents=True, exist_ok=True)
        # Blender's launcher takes a silent exit for a failure.
        log = f"This is {program}.\nChecked the scene\nFrame 1 (1 of 1)"
        write_program(home / program, f"print({log!r})")
    # The built-in detector finds Nuke in the home folder. The others install elsewhere.
    detectors = [
        {
            "tag": tag,
            "checks": [{"path_glob": pattern, "program": program}],
            "version": {"from": version},
        }
        for tag, pattern, program, version in [
            ("maya", "~/maya*/bin/maya", "Render", "maya([0-9]+)"),
            ("houdini", "~/hfs*/bin/houdini", "hython", "hfs([0-9]+[.][0-9]+)"),
            ("blender", "~/Blender*.app", "Contents/MacOS/Blender", "Blender ([0-9][.][0-9])"),
        ]
    ]
    module_farm.start_server()
    module_farm.start_worker(config=json.dumps({"capabilities": {"detect": detectors}}))
    return module_farm


def values(preset, version):
    return {"SceneFile": __file__, "Frames": 1, "Version": version, **OWN_VALUES[preset]}


@pytest.mark.parametrize(
    ("preset", "version", "program"),
    [
        ("maya-scene-render", "", "maya2025/bin/Render"),
        ("maya-layer-render", "2024", "maya2024/bin/Render"),
        ("houdini-rop-render", ">=20,<21", "hfs20.5.445/bin/hython"),
        ("nuke-script-render", "", "Nuke15.1v10/Nuke15.1"),
        ("nuke-script-render", "15.1v3", "Nuke15.1v3/Nuke15.1"),
        ("nuke-write-render", "<10", "Nuke9.0v1/Nuke9.0"),
        ("blender-batch-render", "4.2", "Blender 4.2.app/Contents/MacOS/Blender"),
    ],
)
def test_the_newest_install_that_matches_runs(farm, preset, version, program):
    (task,) = run_preset(farm, preset, **values(preset, version))
    assert f"This is {program}." in farm.log(task["id"])


def test_a_version_between_the_installed_ones_waits(farm):
    preset = "nuke-script-render"
    waiting = submit_preset(farm, preset, **values(preset, ">=10,<15"))
    run_preset(farm, preset, **values(preset, "9"))
    assert [farm.attempts(task["id"]) for task in farm.tasks(waiting)] == [[]]
