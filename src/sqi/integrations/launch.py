"""Renders one task's frames. Usage: python launch.py APPLICATION_SCRIPT Name=value...

The application's script defines `render(task)`, which builds a command line and has the task run
it. Both files run under whichever `python` the task finds, so they keep to Python 3.6 and the
standard library. They are embedded in job templates, where two opening braces in a row would start
an OpenJD reference.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    # Acts on one line of the application's output, and says whether it knew the line.
    LineParser = Callable[["Task", bytes], bool]

# A helper process that outlives the application may hold its output open for ever.
OUTPUT_GRACE_S = 5
LINE_LIMIT_BYTES = 64000

RANGE = re.compile(r"(-?\d+)(?:-(-?\d+)(?::(-?\d+))?)?$")
ERROR = re.compile(rb"\berror\b", re.IGNORECASE)


class FrameRange(NamedTuple):
    """Evenly spaced frames, which every application can take as one range."""

    first: int
    last: int
    step: int

    def frames(self) -> range:
        return range(self.first, self.last + 1, self.step)


def write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def write_line(text: str) -> None:
    write(text.encode("utf-8", "surrogateescape") + b"\n")


def fail(message: str, exit_status: int = 1) -> NoReturn:
    write_line("openjd_fail: " + message)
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


def split_into_ranges(frames: "list[int]") -> "list[FrameRange]":
    ranges: list[FrameRange] = []
    for frame in frames:
        previous = ranges[-1] if ranges else None
        if previous and (previous.first == previous.last or frame - previous.last == previous.step):
            ranges[-1] = FrameRange(previous.first, frame, frame - previous.last)
        else:
            ranges.append(FrameRange(frame, frame, 1))
    return ranges


def readable_scene(path: str) -> str:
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


class Task:
    """Runs the application, passes its output on, and reports progress and failure."""

    def __init__(self, values: "dict[str, str]") -> None:
        self.values = values
        self.scene_file = readable_scene(values["SceneFile"])
        self.frames = parse_frames(values["Frames"])
        self.ranges = split_into_ranges(self.frames)
        self.frames_done = 0
        self._percent = 0
        self._last_error = ""
        self._cause_was_given = False

    def find_program(
        self, tag: str, names: "Sequence[str]", interactive: "str | None" = None
    ) -> str:
        """The program of the install that the worker chose, or else one of `names` on the PATH.

        Detection reports the `interactive` program when an install lacks its batch program.
        """
        prefix = "SQI_APP_" + tag.upper()
        detected, folder = os.environ.get(prefix + "_PATH", ""), os.environ.get(prefix + "_DIR", "")
        candidates = [os.path.join(folder, name) for name in names if folder]
        if detected and os.path.splitext(os.path.basename(detected))[0].lower() != interactive:
            candidates.insert(0, detected)
        # What the PATH finds may be another version than the one that matched.
        is_pinned = bool(detected and self.values.get("Version", "").strip())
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

    def report_progress(self, part_of_next_frame: float = 0) -> None:
        percent = min(100, int(100 * (self.frames_done + part_of_next_frame) / len(self.frames)))
        if percent > self._percent:
            self._percent = percent
            write_line(f"openjd_progress: {percent}")

    def report_image(self, path: bytes) -> None:
        write(b"sqi_preview: " + os.path.abspath(path) + b"\n")

    def run(
        self, command: "list[str]", frame_count: int, parse_line: "LineParser | None" = None
    ) -> None:
        """Run a command that renders `frame_count` of the frames, and exit if it fails."""
        name = os.path.basename(command[0])
        frames_done_after = self.frames_done + frame_count
        write_line("Running " + subprocess.list2cmdline(command))
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            fail(f"cannot start {command[0]} on this worker: {error.strerror}.")
        relay = threading.Thread(target=self._relay, args=(process.stdout, parse_line), daemon=True)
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

    def _relay(self, output: IO[bytes], parse_line: "LineParser | None") -> None:
        for line in iter(lambda: output.readline(LINE_LIMIT_BYTES), b""):
            write(line if line.endswith(b"\n") else line + b"\n")
            if parse_line and parse_line(self, line):
                continue
            if line.startswith(b"openjd_fail:"):
                self._cause_was_given = True
            elif ERROR.search(line) and not line.startswith(b"sqi_preview:"):
                self._last_error = line.decode("utf-8", "replace").strip()[:300]


def main(application_script: str, *arguments: str) -> None:
    # Under `python -I`, a file beside this one cannot be imported.
    application: dict[str, Any] = {}
    with open(application_script, "rb") as file:
        exec(compile(file.read(), application_script, "exec"), application)
    application["render"](Task(dict(argument.split("=", 1) for argument in arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
