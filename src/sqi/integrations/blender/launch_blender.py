"""Starts Blender and reads its progress. launch.py calls `render`."""

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

FRAME_DONE = re.compile(rb"Frame -?\d+ \((\d+) of \d+\)")  # printed by inside_blender.py
SAMPLE_DONE = re.compile(rb"\| (?:Sample|Rendering) (\d+) ?/ ?([1-9]\d*)")  # Cycles and EEVEE


def render(task: "Task") -> None:
    values = task.values
    output = values["OutputPath"]
    if not output.startswith("//"):  # Blender's spelling of "beside the scene"
        is_folder = output.endswith(("/", os.sep)) or os.path.isdir(output)
        output = os.path.abspath(output) + (os.sep if is_folder else "")
    # Blender acts on its arguments in order, and on some options wherever they stand, even as
    # another option's value. So a scene whose name starts with a dash is selected by an alias.
    scene_alias = "sqi-scene" if values["Scene"].startswith("-") else values["Scene"]
    command = [task.find_program("blender", ["blender", "Blender"]), "-b", task.scene_file]
    command += ["--python-exit-code", "1", "--python", values["Script"]]
    if scene_alias:
        command += ["-S", scene_alias]
    command += ["--python-expr", "import sqi_task; sqi_task.prepare()", "-o", output]
    if task.frames[0] < 0:
        # To Blender, -3 means three before the last frame, and +-3 three before the first.
        command += ["-s", "0"]
    command += ["-f", ",".join(f"+{frame}" if frame < 0 else str(frame) for frame in task.frames)]
    command += ["--python-expr", "import sqi_task; sqi_task.verify()", "--"]
    command += [values["Scene"], scene_alias, values["ViewLayer"]]
    command += [",".join(map(str, task.frames))]
    task.run(command, len(task.frames), parse_line)


def parse_line(task: "Task", line: bytes) -> bool:
    frame, sample = FRAME_DONE.match(line), SAMPLE_DONE.search(line)
    if frame:
        task.frames_done = int(frame[1])
        task.report_progress()
    elif sample:
        task.report_progress(0.99 * int(sample[1]) / int(sample[2]))
    return bool(frame or sample)
