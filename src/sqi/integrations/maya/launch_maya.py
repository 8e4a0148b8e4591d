"""Starts Maya's Render once for each range of frames. launch.py calls `render`."""

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

# Only the software renderer prints this.
IMAGE_DONE = re.compile(
    rb"Finished Rendering (.+\.(?:png|jpe?g|tiff?|tga|bmp|exr))\.?\s*$", re.IGNORECASE
)


def render(task: "Task") -> None:
    values = task.values
    command = [task.find_program("maya", ["Render"], interactive="maya")]
    command += ["-r", values["Renderer"] or "file"]
    project = find_project(task.scene_file)
    if project:
        command += ["-proj", project]
    command += ["-rd", os.path.abspath(values["OutputDir"])]
    if "RenderLayer" in values:
        command += ["-rl", values["RenderLayer"]]
    for each in task.ranges:
        frames = ["-s", str(each.first), "-e", str(each.last), "-b", str(each.step)]
        task.run([*command, *frames, task.scene_file], len(each.frames()), parse_line)


def find_project(scene_file: str) -> str:
    """The nearest folder above the scene that holds a workspace.mel, or nothing."""
    folder = os.path.dirname(scene_file)
    while not os.path.isfile(os.path.join(folder, "workspace.mel")):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def parse_line(task: "Task", line: bytes) -> bool:
    image = IMAGE_DONE.match(line)
    if image:
        task.report_image(image[1])
    return bool(image)
