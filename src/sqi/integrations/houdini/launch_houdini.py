"""Starts hython on inside_houdini.py, which reports its own progress. launch.py calls `render`."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task


def render(task: "Task") -> None:
    rop_path = task.values["RopPath"]
    command = [task.find_program("houdini", ["hython"], interactive="houdini")]
    command += [task.values["Script"], task.scene_file.replace(os.sep, "/")]
    command += [rop_path if rop_path.startswith("/") else "/out/" + rop_path]
    command += [f"frames={first},{last},{step}" for first, last, step in task.ranges]
    task.run(command, len(task.frames))
