"""Starts Blender to read a scene. launch.py calls `render`."""

import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task


def render(task: "Task") -> None:
    command = [task.find_program("blender", ["blender", "Blender"]), "-b", "--disable-autoexec"]
    command += ["-t", task.thread_count] if task.thread_count else []
    command += [task.scene_file, "--python-exit-code", "1", "--python", task.values["Script"]]
    # As JSON, since Blender acts on some options even where they are another option's value.
    values = dict(task.values, Frames=task.values["SceneFrames"])
    task.run([*command, "--", json.dumps(values)], 1)
