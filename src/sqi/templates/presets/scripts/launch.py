"""Renders one task's frames. Usage: python launch.py APPLICATION Name=value...

This runs under whichever `python` the task finds, so it keeps to Python 3.6. It is embedded in job
templates, where two opening braces in a row would start an OpenJD reference.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from typing import IO, NamedTuple, NoReturn

# A helper process that outlives the application may hold its output open for ever.
OUTPUT_GRACE_S = 5
LINE_LIMIT_BYTES = 64000
# Detection reports these when an install lacks its batch program.
INTERACTIVE = ("maya", "houdini")

RANGE = re.compile(r"(-?\d+)(?:-(-?\d+)(?::(-?\d+))?)?$")
FRAME_DONE = re.compile(rb"Frame -?\d+ \((\d+) of \d+\)")  # Nuke, and inside_blender.py
SAMPLE_DONE = re.compile(rb"\| (?:Sample|Rendering) (\d+) ?/ ?([1-9]\d*)")  # Cycles and EEVEE
IMAGE_DONE = re.compile(  # Nuke, and Maya's software renderer
    rb"(?:Writing(?=.* took )|Finished Rendering) (.+\.(?:png|jpe?g|tiff?|tga|bmp|exr))"
    rb"(?: took [\d.]+ seconds|\.)?\s*$",
    re.IGNORECASE,
)
ERROR = re.compile(rb"\berror\b", re.IGNORECASE)


class Run(NamedTuple):
    """Evenly spaced frames, which every application can take as one range."""

    first: int
    last: int
    step: int

    def frames(self) -> range:
        return range(self.first, self.last + 1, self.step)


def say(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def tell(text: str) -> None:
    say(text.encode("utf-8", "surrogateescape") + b"\n")


def fail(message: str, exit_status: int = 1) -> NoReturn:
    tell("openjd_fail: " + message)
    sys.exit(exit_status)


def parse_frames(chunk: str) -> "list[int]":
    """The frames of an OpenJD range expression, in rising order."""
    frames = set()
    for part in chunk.replace(" ", "").split(","):
        match = RANGE.match(part)
        if match is None:
            fail(f"cannot read the frames '{chunk}'. Write them like 1-100, 1-9:2 or 1,5,10-12.")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        for frame in range(first, last + (1 if step > 0 else -1), step):
            frames.add(frame)
    return sorted(frames)


def split_into_runs(frames: "list[int]") -> "list[Run]":
    runs: list[Run] = []
    for frame in frames:
        if runs and (runs[-1].first == runs[-1].last or frame - runs[-1].last == runs[-1].step):
            runs[-1] = Run(runs[-1].first, frame, frame - runs[-1].last)
        else:
            runs.append(Run(frame, frame, 1))
    return runs


def visible_scene(path: str) -> str:
    # An absolute path cannot be mistaken for an option.
    path = os.path.abspath(path)
    if os.path.isdir(path):
        fail(f"the scene {path} is a folder. Set SceneFile to the file itself.")
    try:
        open(path, "rb").close()
    except OSError as error:
        fail(
            f"this worker cannot see the scene {path} ({error.strerror}). Scenes must be on "
            "shared storage that every worker can read at this path."
        )
    return path


def find_program(application: str, values: "dict[str, str]", *names: str) -> str:
    """The program of the install that the worker chose, or else one of `names` on the PATH."""
    prefix = "SQI_APP_" + application.upper()
    detected, folder = os.environ.get(prefix + "_PATH", ""), os.environ.get(prefix + "_DIR", "")
    candidates = [os.path.join(folder, name) for name in names if folder]
    if detected and os.path.splitext(os.path.basename(detected))[0].lower() not in INTERACTIVE:
        candidates.insert(0, detected)
    # What the PATH finds may be another version than the one that matched.
    is_pinned = bool(detected and values.get("Version", "").strip())
    for candidate in candidates + ([] if is_pinned else list(names)):
        path = shutil.which(candidate)
        if path:
            return path
    if detected:
        fail(
            f"the install at {detected} has no {names[0]} that this worker can run. Repair it, "
            "or name the program in a detector."
        )
    fail(f"{names[0]} is not on this worker's PATH. Add its folder and restart the worker.")


class Render:
    """Runs the application, passes its output on, and reports progress and failure."""

    def __init__(self, values: "dict[str, str]") -> None:
        self.values = values
        self.scene_file = visible_scene(values["SceneFile"])
        self.frames = parse_frames(values["Frames"])
        self.runs = split_into_runs(self.frames)
        self.frames_done = 0
        self._percent = 0
        self._last_error = ""
        self._cause_was_given = False

    def report_progress(self, part_of_next_frame: float = 0) -> None:
        percent = min(100, int(100 * (self.frames_done + part_of_next_frame) / len(self.frames)))
        if percent > self._percent:
            self._percent = percent
            tell(f"openjd_progress: {percent}")

    def run(self, command: "list[str]", frame_count: int) -> None:
        name = os.path.basename(command[0])
        frames_done_after = self.frames_done + frame_count
        tell("Running " + subprocess.list2cmdline(command))
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            fail(f"cannot start {command[0]} on this worker: {error.strerror}.")
        relay = threading.Thread(target=self._relay, args=(process.stdout,), daemon=True)
        relay.start()
        status = process.wait()
        relay.join(OUTPUT_GRACE_S)
        if status < 0:
            fail(f"{name} was killed by signal {-status}.", 128 - status)
        if status and self._cause_was_given:
            sys.exit(status)
        if status:
            fail(f"{name} exited with status {status}. {self._last_error}".strip(), status)
        self.frames_done = frames_done_after
        self.report_progress()

    def _relay(self, output: IO[bytes]) -> None:
        for line in iter(lambda: output.readline(LINE_LIMIT_BYTES), b""):
            say(line if line.endswith(b"\n") else line + b"\n")
            frame, sample = FRAME_DONE.match(line), SAMPLE_DONE.search(line)
            image = IMAGE_DONE.match(line)
            if image:
                say(b"sqi_preview: " + os.path.abspath(image[1]) + b"\n")
            elif frame:
                self.frames_done = int(frame[1])
                self.report_progress()
            elif sample:
                self.report_progress(0.99 * int(sample[1]) / int(sample[2]))
            elif line.startswith(b"openjd_fail:"):
                self._cause_was_given = True
            elif ERROR.search(line) and not line.startswith(b"sqi_preview:"):
                self._last_error = line.decode("utf-8", "replace").strip()[:300]


def render_blender(render: Render) -> None:
    values = render.values
    output = values["OutputPath"]
    if not output.startswith("//"):  # Blender's spelling of "beside the scene"
        is_folder = output.endswith(("/", os.sep)) or os.path.isdir(output)
        output = os.path.abspath(output) + (os.sep if is_folder else "")
    # Blender acts on its arguments in order, and on some options wherever they stand, even as
    # another option's value. So a scene whose name starts with a dash is selected by an alias.
    scene_alias = "sqi-scene" if values["Scene"].startswith("-") else values["Scene"]
    command = [find_program("blender", values, "blender", "Blender"), "-b", render.scene_file]
    command += ["--python-exit-code", "1", "--python", values["Script"]]
    if scene_alias:
        command += ["-S", scene_alias]
    command += ["--python-expr", "import sqi_task; sqi_task.prepare()", "-o", output]
    if render.frames[0] < 0:
        # To Blender, -3 means three before the last frame, and +-3 three before the first.
        command += ["-s", "0"]
    command += ["-f", ",".join(f"+{frame}" if frame < 0 else str(frame) for frame in render.frames)]
    command += ["--python-expr", "import sqi_task; sqi_task.verify()", "--"]
    command += [values["Scene"], scene_alias, values["ViewLayer"]]
    command += [",".join(map(str, render.frames))]
    render.run(command, len(render.frames))


def maya_project(scene_file: str) -> str:
    """The nearest folder above the scene that holds a workspace.mel, or nothing."""
    folder = os.path.dirname(scene_file)
    while not os.path.isfile(os.path.join(folder, "workspace.mel")):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def render_maya(render: Render) -> None:
    values = render.values
    command = [find_program("maya", values, "Render"), "-r", values["Renderer"] or "file"]
    project = maya_project(render.scene_file)
    if project:
        command += ["-proj", project]
    command += ["-rd", os.path.abspath(values["OutputDir"])]
    if "RenderLayer" in values:
        command += ["-rl", values["RenderLayer"]]
    for run in render.runs:
        frames = ["-s", str(run.first), "-e", str(run.last), "-b", str(run.step)]
        render.run([*command, *frames, render.scene_file], len(run.frames()))


def render_houdini(render: Render) -> None:
    rop_path = render.values["RopPath"]
    command = [find_program("houdini", render.values, "hython"), render.values["Script"]]
    command += [render.scene_file.replace(os.sep, "/")]
    command += [rop_path if rop_path.startswith("/") else "/out/" + rop_path]
    command += [f"frames={run.first},{run.last},{run.step}" for run in render.runs]
    render.run(command, len(render.frames))


def render_nuke(render: Render) -> None:
    command = [find_program("nuke", render.values, "nuke", "Nuke"), "-x"]
    if "WriteNode" in render.values:
        command += ["-X", render.values["WriteNode"]]
    for first, last, step in render.runs:
        span = str(first) if first == last else f"{first}-{last}"
        command += ["-F", span if step == 1 else f"{span}x{step}"]
    render.run([*command, render.scene_file], len(render.frames))


APPLICATIONS = {
    "blender": render_blender,
    "houdini": render_houdini,
    "maya": render_maya,
    "nuke": render_nuke,
}

if __name__ == "__main__":
    APPLICATIONS[sys.argv[1]](Render(dict(argument.split("=", 1) for argument in sys.argv[2:])))
