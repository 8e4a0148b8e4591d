"""Starts hython on inside_houdini.py and reads its log. launch.py calls `render`."""

import json
import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

PERCENT_DONE = re.compile(rb"ALF_PROGRESS (\d{1,3})%")
# The rest are printed by inside_houdini.py.
RANGE_BEGUN = re.compile(rb"Rendering (\d+) frames after (\d+), (\d+) in each pass")
OUTPUT = re.compile(rb'Output of frame (-?\d+): (".*")')


def render(task: "Task") -> None:
    rop_path = task.values["RopPath"]
    command = [task.find_program("houdini", ["hython"], interactive="houdini")]
    command += [task.values["Script"], task.scene_file.replace(os.sep, "/")]
    command += [rop_path if rop_path.startswith("/") else "/out/" + rop_path]
    command += [f"frames={first},{last},{step}" for first, last, step in task.ranges]
    if task.thread_count:
        os.environ["HOUDINI_MAXTHREADS"] = task.thread_count  # Mantra and husk inherit it
    task.run(command, len(task.frames), parse_line, order=task.ranges)
    task.verify_outputs()


def parse_line(task: "Task", line: bytes) -> bool:
    percent, begun, output = PERCENT_DONE.search(line), RANGE_BEGUN.match(line), OUTPUT.match(line)
    if output:
        task.expect_output(json.loads(output[2]), int(output[1]), is_written=True)
    elif begun:
        task.frames_done = int(begun[2])
        task.begin_frames(int(begun[1]), int(begun[3]))
        task.report_progress()
    elif percent:
        task.report_pass(int(percent[1]))
    return bool(percent or begun or output)
