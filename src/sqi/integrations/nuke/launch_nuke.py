"""Starts Nuke and reads its progress. launch.py calls `render`."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

FRAME_DONE = re.compile(rb"Frame -?\d+ \((\d+) of \d+\)")
IMAGE_DONE = re.compile(
    rb"Writing (.+\.(?:png|jpe?g|tiff?|tga|bmp|exr)) took [\d.]+ seconds\s*$", re.IGNORECASE
)


def render(task: "Task") -> None:
    command = [task.find_program("nuke", ["nuke", "Nuke"]), "-x"]
    if "WriteNode" in task.values:
        command += ["-X", task.values["WriteNode"]]
    for first, last, step in task.ranges:
        span = str(first) if first == last else f"{first}-{last}"
        command += ["-F", span if step == 1 else f"{span}x{step}"]
    task.run([*command, task.scene_file], len(task.frames), parse_line)


def parse_line(task: "Task", line: bytes) -> bool:
    image, frame = IMAGE_DONE.match(line), FRAME_DONE.match(line)
    if image:
        task.report_image(image[1])
    elif frame:
        task.frames_done = int(frame[1])
        task.report_progress()
    return bool(image or frame)
