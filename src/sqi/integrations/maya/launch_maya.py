"""Starts Maya's Render once for each range of frames. launch.py calls `render`."""

import os
import re
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import FrameRange, Task

IMAGES_DONE = (
    re.compile(rb"^Finished Rendering (.+\.\w+)\.?\s*$"),  # Maya Software
    re.compile(rb'Successfully written image file "(.+)"'),  # V-Ray
    re.compile(rb"Saved file '(.+)' in [\d.]+ ?m?s"),  # Redshift
)
IMAGE_BEGUN = re.compile(rb"\[driver_\w+\] writing file `(.+)'")  # Arnold
PERCENT_DONE = re.compile(rb"\| +(\d{1,3})% done")  # Arnold
LAST_NUMBER = re.compile(rb"(-?)(\d{1,18})[^\d/\\]*$")
# Render refuses an option that its renderer lacks, and `file` does not say which that is.
THREAD_OPTIONS = {"arnold": "-ai:threads", "sw": "-n", "vray": "-threads"}


def render(task: "Task") -> None:
    values = task.values
    command = [task.find_program("maya", ["Render"], interactive="maya")]
    command += ["-r", values["Renderer"] or "file"]
    if values["Renderer"] == "arnold":
        command += ["-ai:lve", "2"]  # the lowest log level with progress and the images' paths
    if task.thread_count and values["Renderer"] in THREAD_OPTIONS:
        command += [THREAD_OPTIONS[values["Renderer"]], task.thread_count]
    project = find_project(task.scene_file)
    if project:
        command += ["-proj", project]
    command += ["-rd", os.path.abspath(values["OutputDir"])]
    if "RenderLayer" in values:
        command += ["-rl", values["RenderLayer"]]
    for each in task.ranges:
        frames = ["-s", str(each.first), "-e", str(each.last), "-b", str(each.step)]
        parse = partial(parse_line, rendered=each)
        task.run([*command, *frames, task.scene_file], len(each.frames()), parse)
        task.verify_outputs()


def find_project(scene_file: str) -> str:
    """The nearest folder above the scene that holds a workspace.mel, or nothing."""
    folder = os.path.dirname(scene_file)
    while not os.path.isfile(os.path.join(folder, "workspace.mel")):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def parse_line(task: "Task", line: bytes, rendered: "FrameRange") -> bool:
    for pattern in (*IMAGES_DONE, IMAGE_BEGUN):
        image = pattern.search(line)
        if image:
            frame = frame_of(image[1], rendered)
            task.expect_output(image[1], frame, is_written=pattern is not IMAGE_BEGUN)
            return True
    percent = PERCENT_DONE.search(line)
    if percent:
        task.report_pass(int(percent[1]))
    return bool(percent)


def frame_of(path: bytes, rendered: "FrameRange") -> "int | None":
    if rendered.first == rendered.last:
        return rendered.first
    number = LAST_NUMBER.search(path)
    # A dash may be a sign or a separator.
    readings = [int(number[1] + number[2]), int(number[2])] if number else []
    return next((frame for frame in readings if frame in rendered.frames()), None)
