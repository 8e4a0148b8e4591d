"""The keeper that Blender's and Houdini's presets share, with Houdini's stand-in."""

import json
import os
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

import psutil
import pytest

from sqi.integrations.keeping.stay_loaded import allowed_growth_mib
from tests.support import stand_ins
from tests.support.farm import wait_until
from tests.support.preset_sessions import Session
from tests.support.stand_ins import write_program

pytestmark = pytest.mark.process

STAND_INS = Path(stand_ins.__file__).parent


@pytest.fixture
def houdini(tmp_path):
    """Makes a session for a scene with these parameters."""
    shutil.copy(STAND_INS / "hou.py", tmp_path)
    write_program(tmp_path / "hython", (STAND_INS / "program.py").read_text())

    def session(saved=None, env=None, **values):
        scene = tmp_path / "scene.hip"
        scene.write_text(json.dumps({"picture": "$HIP/a.$F.png", **(saved or {})}))
        env = {"SQI_APP_HOUDINI_PATH": str(tmp_path / "hython"), **(env or {})}
        values |= {"SceneFile": scene, "RopPath": "rop"}
        return Session("houdini-rop-render", tmp_path / "session", env=env, **values)

    return session


def process_of(log):
    return int(re.search(r"Process (\d+) renders", log)[1])


def wait_for_end(pid):
    def has_ended():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, f"process {pid} to end")


def start_hanging(session, frame):
    task = session.start_task(frame)
    return task, process_of(next(line for line in task.stdout if line.startswith("Process")))


def test_one_process_runs_every_task_and_each_has_its_own_log_and_variables(houdini, tmp_path):
    with houdini() as session:
        chunks = ["3", "-2--1,9", "3"]
        results = [session.run(it, {"SQI_TASK_ID": f"t{n}"}) for n, it in enumerate(chunks)]
        (pid,) = {process_of(it.log) for it in results}
        keeper = psutil.Process(pid).ppid()
        assert stat.S_IMODE((session.folder / "sqi-keeper").stat().st_mode) == 0o700
        assert psutil.Process(keeper).net_connections("all") == []
    assert [list(it.outputs) for it in results] == [[3], [-2, -1, 9], [3]]
    for number, result in enumerate(results):
        assert set(re.findall(r"for task (\w+)", result.log)) == {f"t{number}"}
        assert result.log.count("sqi_scene_version: ") == 1
        assert result.log.count("openjd_progress: 100") == 1
    wait_for_end(pid)
    wait_for_end(keeper)


def test_tasks_skip_a_shim_for_python_and_the_application_gets_the_usual_path(houdini, tmp_path):
    shim = tmp_path / "python"
    shim.write_text(f'#!/bin/sh\necho >>"$0.calls"\nexec {shlex.quote(sys.executable)} "$@"\n')
    shim.chmod(0o755)
    with houdini(env={"PATH": str(tmp_path)}) as session:
        path = psutil.Process(process_of(session.run(1).log)).environ()["PATH"]
    assert path.startswith(f"{tmp_path}:")
    assert (tmp_path / "python.calls").read_text() == "\n"  # for onEnter


def test_a_variable_reaches_the_application_byte_for_byte(houdini):
    value = os.fsdecode(b"caf\xc3\xa9, caf\xe9")  # the second is not UTF-8
    with houdini() as session:
        pid = process_of(session.run(1, {"SHOW": value}).log)
        assert psutil.Process(pid).environ()["SHOW"] == value


def test_the_parameter_gives_each_task_its_own_process(houdini):
    with houdini(KeepLoaded="false") as session:
        first, second = session.run(1), session.run(2)
    assert process_of(first.log) != process_of(second.log)
    assert (list(second.outputs), "loaded" in second.log) == ([2], False)


def test_a_changed_input_or_scene_is_read_again(houdini, tmp_path):
    texture = tmp_path / "wood"
    texture.write_text("oak")
    with houdini({"texture": "$HIP/wood"}) as session:
        assert [session.run(1).has_loaded for _ in range(2)] == [True, False]
        texture.write_text("birch")
        assert f"Loading the scene again: {texture} has changed" in session.run(1).log
        assert (tmp_path / "a.1.png").read_text() == "birch"
        (tmp_path / "scene.hip").write_text(json.dumps({"picture": "$HIP/b.$F.png"}))
        result = session.run(1)
    assert f"Loading the scene again: {tmp_path}/scene.hip has changed" in result.log
    assert result.outputs == {1: [f"{tmp_path}/b.1.png"]}


@pytest.mark.parametrize(
    ("saved", "reason"),
    [
        ({"dop": "/obj/sim/solver"}, "the simulation with /obj/sim/solver"),
        ({"module": "count = 0"}, "the scene's Python module"),
        ({"preframe": "count += 1"}, "the preframe script of /out/rop"),
    ],
)
def test_a_scene_with_a_memory_is_loaded_for_each_task(houdini, saved, reason):
    with houdini(saved) as session:
        first, second = session.run(1), session.run(2)
    assert f"The scene does not stay loaded: {reason}" in first.log
    assert f"Loading the scene again: {reason}" in second.log
    assert process_of(first.log) != process_of(second.log)


def test_an_application_that_has_grown_too_far_is_replaced(houdini):
    with houdini({"leak_mib": 20}, env={"SQI_RAM_MB": "120"}) as session:
        results = [session.run(frame) for frame in range(4)]
    assert [it.has_loaded for it in results] == [True, False, False, True]
    assert "Loading the scene again: the application's memory has grown from" in results[3].log


@pytest.mark.parametrize(
    ("first_mib", "allotted_mib", "allowed_mib"),
    [(300, 0, 512), (8000, 64000, 4000), (8000, 10000, 2500)],
)
def test_the_growth_allowed_follows_the_scene_and_the_allotment(
    first_mib, allotted_mib, allowed_mib
):
    assert allowed_growth_mib(first_mib, allotted_mib) == allowed_mib


def test_a_crash_fails_its_task_and_one_between_tasks_fails_none(houdini):
    with houdini({"dies_at": 2}) as session:
        session.run(1)
        task = session.start_task(2)
        assert "openjd_fail: hython was killed by signal 9." in task.communicate()[0]
        assert task.returncode == 137
        pid = process_of(session.run(3).log)
        os.kill(pid, 9)
        wait_for_end(pid)
        result = session.run(4)
    assert "Loading the scene again: the application has ended since the last task" in result.log
    assert list(result.outputs) == [4]


def test_a_cancel_ends_the_application(houdini):
    with houdini({"hangs_at": 2}) as session:
        session.run(1)
        task, pid = start_hanging(session, 2)
        keeper = psutil.Process(pid).ppid()
        with task:
            task.kill()
        wait_for_end(pid)
        wait_for_end(keeper)
        assert list(session.run(3).outputs) == [3]


def test_a_task_whose_keeper_is_killed_fails(houdini):
    with houdini({"hangs_at": 1}) as session:
        task, pid = start_hanging(session, 1)
        psutil.Process(pid).parent().kill()
        os.kill(pid, 9)
        assert "the process that keeps the scene loaded was killed" in task.communicate()[0]
        assert task.returncode == 1
