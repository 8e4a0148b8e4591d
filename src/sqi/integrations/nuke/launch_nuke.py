"""Starts Nuke, and reads its progress and outputs. launch.py calls `render`."""

import os
import re
import shutil
import tempfile
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

FRAME_DONE = re.compile(rb"Frame (-?\d+) \((\d+) of \d+\)")
FILE_DONE = re.compile(rb"Writing (.+) took [\d.]+ seconds\s*$")


def render(task: "Task") -> None:
    command = [task.find_program("nuke", ["nuke", "Nuke"]), "-x"]
    command += ["-m", task.thread_count] if task.thread_count else []
    if "WriteNode" in task.values:
        command += ["-X", task.values["WriteNode"]]
    for first, last, step in task.ranges:
        span = str(first) if first == last else f"{first}-{last}"
        command += ["-F", span if step == 1 else f"{span}x{step}"]
    written: list[bytes] = []  # since the last frame ended
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        # Nuke runs the init.py of each folder on its path, so the studio's own still run.
        shutil.copyfile(task.values["Script"], os.path.join(folder, "init.py"))
        folders = filter(None, [os.environ.get("NUKE_PATH"), folder])
        os.environ["NUKE_PATH"] = os.pathsep.join(folders)
        parse = partial(parse_line, written=written)
        task.run([*command, task.scene_file], len(task.frames), parse)
    for path in written:
        task.expect_output(path, None if task.frames[1:] else task.frames[0], is_written=True)
    task.verify_outputs()


def parse_line(task: "Task", line: bytes, written: "list[bytes]") -> bool:
    file, frame = FILE_DONE.match(line), FRAME_DONE.match(line)
    if file:
        written.append(file[1])
    elif frame:
        while written:
            task.expect_output(written.pop(0), int(frame[1]), is_written=True)
        task.frames_done = int(frame[2])
        task.report_progress()
    return bool(file or frame)
