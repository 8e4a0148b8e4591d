"""Starts Blender, again after a crash, and reads its progress. launch.py calls `render`."""

import json
import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqi.integrations.launch import Task

# The first four are printed by inside_blender.py.
READY = b"Checked the scene"
ENDED = b"Went through every frame"
FRAME_DONE = re.compile(rb"Frame (-?\d+) \((\d+) of \d+\)")
FRAME_FAILED = re.compile(rb"Frame (-?\d+) failed: (.*)")
SAMPLE_DONE = re.compile(rb"\| (?:Sample|Rendering) (\d+) ?/ ?([1-9]\d*)")  # Cycles and EEVEE
COLOR_REPLACED = re.compile(rb"((?:scene (?:view|look)|display) \".*not found, setting .*?)\.?\s*$")
BANNER = re.compile(rb"Blender (\d+)\.(\d+)")
# Since 5.0. Compression usually leaves it readable, a few bytes in.
FILE_HEADER = re.compile(rb"BLENDER\d\d-\d\dv(\d\d)(\d\d)")
MAX_FRAMES_NAMED = 20

# Blender names them only while it loads, and they hold for as long as it stays loaded.
substitutions_of_load: "set[str]" = set()


class Run:
    """What one Blender process made of a task's frames."""

    def __init__(self, frames: "list[int]") -> None:
        self.frames = frames
        self.version: tuple[int, ...] = ()
        self.is_ready = self.has_ended = False
        self.written: list[int] = []
        self.failures: dict[int, str] = {}
        self.substitutions: set[str] = set()

    def unfinished(self) -> "list[int]":
        finished = {*self.written, *self.failures}
        return [frame for frame in self.frames if frame not in finished]

    def parse_line(self, task: "Task", line: bytes) -> bool:
        done, failed = FRAME_DONE.match(line), FRAME_FAILED.match(line)
        sample, replaced = SAMPLE_DONE.search(line), COLOR_REPLACED.search(line)
        banner = BANNER.match(line)
        if banner and not self.version:
            self.version = tuple(map(int, banner.groups()))
        self.is_ready |= line.startswith(READY)
        self.has_ended |= line.startswith(ENDED)
        if done:
            self.written.append(int(done[1]))
            task.frames_done += 1
            task.report_progress()
        elif failed:
            self.failures[int(failed[1])] = failed[2].decode("utf-8", "replace").strip()
        elif sample:
            task.report_progress(0.99 * int(sample[1]) / int(sample[2]))
        elif replaced:
            self.substitutions.add(replaced[1].decode("utf-8", "replace"))
        return bool(done or failed or sample)


def render(task: "Task") -> None:
    program = task.find_program("blender", ["blender", "Blender"])
    # An attempt that wrote every frame failed for a reason that casts doubt on them all.
    frames = sorted(set(task.frames) - set(task.written_frames)) or task.frames
    task.frames_done = len(task.frames) - len(frames)
    failures: dict[int, str] = {}
    while frames:
        run = Run(frames)
        cause = task.try_run(command_for(task, program, frames), run.parse_line, order=frames)
        warn_of_substitutions(task, run)
        failures.update(run.failures)
        frames = run.unfinished()
        if not run.is_ready:
            cause = too_new(task, run) or cause or "Blender ended before it had opened the scene."
            task.fail(f"{describe(failures)} {cause}".strip(), task.exit_status or 1)
        if cause and run.has_ended and not frames and not failures:
            task.fail(cause, task.exit_status)
        # A crash costs the frame that Blender was on; a new process takes the later ones.
        lost = frames if run.has_ended else frames[:1]
        failures.update(dict.fromkeys(lost, cause or "Blender ended without writing it."))
        frames = frames[len(lost) :]
    if failures:
        task.fail(describe(failures), task.exit_status or 1)


def command_for(task: "Task", program: str, frames: "list[int]") -> "list[str]":
    values = dict(task.values, Frames=",".join(map(str, frames)))
    # Blender acts on its arguments in order, and on some options wherever they stand, even as
    # another option's value. So a scene whose name starts with a dash is selected by an alias,
    # and the other values travel as JSON.
    values["SceneAlias"] = "sqi-scene" if values["Scene"].startswith("-") else values["Scene"]
    command = [program, "-b", *(["-y"] if values["AllowScripts"] == "true" else [])]
    command += ["-t", task.thread_count] if task.thread_count else []
    # The script comes before the file, to see the errors of the scripts that loading runs.
    command += ["--python-exit-code", "1", "--python", values.pop("Script"), task.scene_file]
    command += ["--python-expr", "import sqi_task; sqi_task.find_scene()"]
    if values["SceneAlias"]:
        command += ["-S", values["SceneAlias"]]
    command += ["--python-expr", "import sqi_task; sqi_task.prepare()"]
    if frames[0] < 0:
        # To Blender, -3 means three before the last frame, and +-3 three before the first.
        command += ["-s", "0"]
    command += ["-f", ",".join(f"+{frame}" if frame < 0 else str(frame) for frame in frames)]
    command += ["--python-expr", "import sqi_task; sqi_task.finish()"]
    values.update(SceneFile=task.scene_file, TaskFolder=os.getcwd())
    return [*command, "--", json.dumps({name: value for name, value in values.items() if value})]


def too_new(task: "Task", run: Run) -> str:
    """Blender before 4.5 calls a file from 5.0 "not a blend file", and never gets to the checks."""
    if not run.version or run.version >= (4, 5):
        return ""
    with open(task.scene_file, "rb") as file:
        header = FILE_HEADER.search(file.read(64))
    if header is None:
        return ""
    saved, running = f"{int(header[1])}.{int(header[2])}", ".".join(map(str, run.version))
    return (
        f"{task.scene_file} was saved by Blender {saved}, and Blender {running} cannot open it. "
        f"Set Version to >={saved}."
    )


def warn_of_substitutions(task: "Task", run: Run) -> None:
    if not task.was_loaded:
        substitutions_of_load.clear()
    substitutions_of_load.update(run.substitutions)
    for frame in run.written if substitutions_of_load else ():
        task.report_frame(frame)
        for text in sorted(substitutions_of_load):
            task.warn(
                "substitution",
                f"Blender changed the colour management: {text}. Give the worker the scene's "
                "Blender version and OCIO configuration.",
            )


def describe(failures: "dict[int, str]") -> str:
    """Each cause with its frames. Of many, the first few."""
    by_cause: dict[str, list[str]] = {}
    for frame in sorted(failures)[:MAX_FRAMES_NAMED]:
        by_cause.setdefault(failures[frame], []).append(str(frame))
    parts = [
        f"frame{'s' * (len(frames) > 1)} {', '.join(frames)} failed: {cause}"
        for cause, frames in by_cause.items()
    ]
    if len(failures) > MAX_FRAMES_NAMED:
        parts.append(f"{len(failures) - MAX_FRAMES_NAMED} more frames failed.")
    return " ".join(parts)
