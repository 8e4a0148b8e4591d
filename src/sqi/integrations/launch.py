"""Renders one task's frames. Usage: python launch.py APPLICATION_SCRIPT Name=value...

The application's script defines `render(task)`, which builds a command line and has the task run
it. Both files run under whichever `python` the task finds, so they keep to Python 3.6 and the
standard library. They are embedded in job templates, where two opening braces in a row would start
an OpenJD reference.
"""

import functools
import locale
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    # Acts on one line of the application's output, and says whether it knew the line.
    LineParser = Callable[["Task", bytes], bool]
    # Like `Task.try_run`, but in an application that stays loaded. See keeper.py.
    KeptRun = Callable[["Task", list[str], LineParser | None, Any], str | None]

# A helper process that outlives the application may hold its output open for ever.
OUTPUT_GRACE_S = 5
LINE_LIMIT_BYTES = 64000
FLUSH_EVERY_S = 0.1  # line by line, each would wake every process on the way to the log
# Some file systems keep a file's time only to the nearest two seconds.
FILE_TIME_STEP_S = 2

RANGE = re.compile(r"(-?\d+)(?:-(-?\d+)(?::(-?\d+))?)?$")
PREVIEWED = re.compile(r"\.(png|jpe?g|tiff?|tga|bmp|exr)$", re.IGNORECASE)
ERROR = re.compile(rb"\berror\b", re.IGNORECASE)


class FrameRange(NamedTuple):
    """Evenly spaced frames, which every application can take as one range."""

    first: int
    last: int
    step: int

    def frames(self) -> range:
        return range(self.first, self.last + 1, self.step)


def write_line(text: str) -> None:
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape") + b"\n")
    sys.stdout.buffer.flush()


def fail(message: str, exit_status: int = 1) -> NoReturn:
    write_line("openjd_fail: " + " ".join(message.splitlines()))
    sys.exit(exit_status)


def full_path(path: "str | bytes") -> str:
    """A path as the application printed it, in whichever encoding, made absolute."""
    if isinstance(path, str):
        return os.path.abspath(path)
    try:
        return os.path.abspath(os.fsdecode(path))
    except UnicodeDecodeError:  # on Windows, from a program that prints in the code page
        return os.path.abspath(path.decode(locale.getpreferredencoding(False), "replace"))


@functools.lru_cache(maxsize=64)
def clock_lead_s(folder: str) -> float:
    """How far the clock of the machine that stores a folder is ahead of this one's."""
    # Not with tempfile, which on Windows tries name after name in a folder that it cannot write.
    probe = os.path.join(folder, ".sqi-" + os.urandom(8).hex())
    try:
        open(probe, "xb").close()
        try:
            return os.stat(probe).st_mtime - time.time()
        finally:
            os.remove(probe)
    except OSError:
        return 0


def parse_frames(chunk: str) -> "list[int]":
    """The frames of an OpenJD range expression, in rising order."""
    frames = set()
    for part in chunk.replace(" ", "").split(",") if chunk.strip() else ():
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
            "shared storage that every worker can read at this path, or be submitted with --upload."
        )
    return path


def report_scene_version(path: str) -> None:
    status = os.stat(path)
    saved = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(status.st_mtime))
    write_line(f"sqi_scene_version: the file saved at {saved} ({status.st_size} bytes)")


class Task:
    """Runs the application, passes its output on, and reports progress and failure."""

    def __init__(self, values: "dict[str, str]", run_kept: "KeptRun | None" = None) -> None:
        self.values = values
        self._run_kept = run_kept
        self.was_loaded = False  # whether an earlier task's application took the last order
        # Empty where the application may take every core.
        is_shared = bool(os.environ.get("SQI_SHARES_WORKER"))
        self.thread_count = os.environ.get("SQI_CPU_COUNT", "") if is_shared else ""
        self.scene_file = readable_scene(values["SceneFile"]) if "SceneFile" in values else ""
        self.frames = parse_frames(values.get("Frames", ""))
        self.ranges = split_into_ranges(self.frames)
        # Those of the frames whose outputs an earlier, failed attempt announced.
        written = set(parse_frames(os.environ.get("SQI_WRITTEN_FRAMES", "")))
        self.written_frames = [frame for frame in self.frames if frame in written]
        skipped = set(parse_frames(os.environ.get("SQI_SKIPPED_FRAMES", "")))  # in earlier steps
        self.skipped_frames = [frame for frame in self.frames if frame in skipped]
        self.frames_done = 0
        self.exit_status = 0  # of the last command, as a shell would give it
        self._started = time.monotonic()
        self._percent = 0
        self._last_error = ""
        self._given_cause = ""
        self._expected: dict[str, int | None] = {}  # each output, and its frame
        self._previewed: set[str] = set()
        self.begin_frames(len(self.frames))

    def find_program(
        self, tag: str, names: "Sequence[str]", interactive: "str | None" = None
    ) -> str:
        """The program of the install that the worker chose, or else one of `names` on the PATH.

        Detection reports the `interactive` program when an install lacks its batch program.
        """
        if os.environ.get("SQI_PREFER_PATH", "").lower() in ("1", "true"):
            for wrapper in filter(None, map(shutil.which, names)):
                return wrapper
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
        done = (self.frames_done + part_of_next_frame) / max(1, len(self.frames))
        percent = min(100, int(100 * done))
        if percent > self._percent:
            self._percent = percent
            write_line(f"openjd_progress: {percent}")

    def begin_frames(self, frame_count: int, frames_per_pass: int = 1) -> None:
        """The application now renders so many frames, and counts to 100% once in each pass."""
        self._frame_count, self._frames_per_pass = frame_count, frames_per_pass
        self._passes_done = self._pass_percent = 0

    def report_pass(self, percent: int) -> None:
        if percent < self._pass_percent:
            self._passes_done += 1
        self._pass_percent = percent
        frames = (self._passes_done + percent / 100) * self._frames_per_pass
        self.report_progress(min(frames, 0.99 * self._frame_count))

    def report_image(self, path: "str | bytes") -> None:
        write_line("sqi_preview: " + full_path(path))

    def report_frame(self, frame: "int | None") -> None:
        """Say which frame the outputs and warnings that follow belong to."""
        write_line("sqi_frame:" if frame is None else f"sqi_frame: {frame}")

    def report_output(self, path: "str | bytes", frame: "int | None" = None) -> None:
        self.report_frame(frame)
        write_line("sqi_output: " + full_path(path))

    def say(self, text: str) -> None:
        write_line(text)

    def warn(self, kind: str, text: str) -> None:
        write_line(f"sqi_warning: [{kind}] " + " ".join(text.splitlines()))

    def fail(self, message: str, exit_status: int = 1) -> NoReturn:
        fail(message, exit_status)

    def output_problem(self, path: "str | bytes") -> "str | None":
        """Why a file cannot be an output of this attempt, in words that start with its path."""
        path = full_path(path)
        try:
            status = os.stat(path)
        except (OSError, ValueError):  # ValueError: a zero byte in the path
            return f"{path} does not exist"
        age_s = time.time() + clock_lead_s(os.path.dirname(path)) - status.st_mtime
        if age_s > time.monotonic() - self._started + FILE_TIME_STEP_S:
            return f"{path} is left from an earlier render"
        return None if status.st_size else f"{path} is empty"

    def expect_output(self, path: "str | bytes", frame: "int | None", is_written: bool) -> None:
        """Keep a file that the application named for `verify_outputs`."""
        path = full_path(path)
        # A file that several frames write, such as a movie, belongs to none.
        self._expected[path] = frame if self._expected.get(path, frame) == frame else None
        if is_written and not self.output_problem(path):
            self._preview_once(path)

    def verify_outputs(self) -> None:
        """Announce each frame whose expected files are all sound, and exit if any is not."""
        if not self._expected:
            write_line("The application named no output files, so none were checked.")
        paths_by_frame: dict[int | None, list[str]] = {}
        for path, frame in self._expected.items():
            paths_by_frame.setdefault(frame, []).append(path)
        self._expected = {}
        problems = []
        for frame, paths in paths_by_frame.items():
            found = list(filter(None, map(self.output_problem, paths)))
            problems += found
            for path in [] if found else paths:
                self.report_output(path, frame)
                self._preview_once(path)
        if problems:
            more = f" ({len(problems)} outputs are faulty)" if problems[1:] else ""
            fail(
                f"the render ended without an error, but {problems[0]}{more}. Look in the log for "
                "the renderer's reason, and check the folder's permissions and free space."
            )

    def _preview_once(self, path: str) -> None:
        if PREVIEWED.search(path) and path not in self._previewed:
            self._previewed.add(path)
            self.report_image(path)

    def run(
        self,
        command: "list[str]",
        frame_count: int,
        parse_line: "LineParser | None" = None,
        order: Any = None,
    ) -> None:
        """Run a command that renders `frame_count` of the frames, and exit if it fails."""
        frames_done_after = self.frames_done + frame_count
        self.begin_frames(frame_count)
        cause = self.try_run(command, parse_line, order)
        if cause == self._given_cause:
            sys.exit(self.exit_status)
        if cause:
            fail(cause, self.exit_status)
        self.frames_done = frames_done_after
        self.report_progress()

    def try_run(
        self, command: "list[str]", parse_line: "LineParser | None" = None, order: Any = None
    ) -> "str | None":
        """Run a command, and return the cause if it fails.

        `order` asks for the same work, of an application that an earlier task has left loaded.
        """
        if self._run_kept and order is not None:
            return self._run_kept(self, command, parse_line, order)
        started = self.start(command, stdin=subprocess.DEVNULL)
        return started if isinstance(started, str) else self.follow(started, parse_line)

    def start(self, command: "list[str]", **options: Any) -> "subprocess.Popen[bytes] | str":
        """The process, or why there is none."""
        write_line("Running " + subprocess.list2cmdline(command))
        try:
            return subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
            )
        except OSError as error:
            self.exit_status = 1
            return f"cannot start {command[0]} on this worker: {error.strerror}."

    def follow(
        self, process: Any, parse_line: "LineParser | None", until: bytes = b""
    ) -> "str | None":
        """Pass the output on, up to the exit or to a line that starts with `until`."""
        name = os.path.basename(process.args[0])
        self._last_error = self._given_cause = ""
        reached = threading.Event()
        arguments = (process.stdout, parse_line, until, reached)
        relay = threading.Thread(target=self._relay, args=arguments, daemon=True)
        relay.start()
        while relay.is_alive() and process.poll() is None:
            sys.stdout.buffer.flush()
            relay.join(FLUSH_EVERY_S)
        relay.join(OUTPUT_GRACE_S)
        sys.stdout.buffer.flush()
        status = 0 if reached.is_set() else process.wait()
        self.exit_status = 128 - status if status < 0 else status
        if status < 0:
            return f"{name} was killed by signal {-status}."
        if status:
            exited = f"{name} exited with status {status}. {self._last_error}".strip()
            return self._given_cause or exited
        return None

    def _relay(
        self,
        output: IO[bytes],
        parse_line: "LineParser | None",
        until: bytes,
        reached: threading.Event,
    ) -> None:
        for line in iter(lambda: output.readline(LINE_LIMIT_BYTES), b""):
            sys.stdout.buffer.write(line if line.endswith(b"\n") else line + b"\n")
            if until and line.startswith(until):
                reached.set()
                return
            try:
                if parse_line and parse_line(self, line):
                    continue
            except Exception as error:  # the application would block if nothing read its output
                write_line(f"The launcher cannot read the line above: {error!a}")
            if line.startswith(b"openjd_fail:"):
                self._given_cause = line.partition(b":")[2].decode("utf-8", "replace").strip()
            elif ERROR.search(line) and not line.startswith(b"sqi_"):
                self._last_error = line.decode("utf-8", "replace").strip()[:300]


def load_application(script: str) -> "Callable[[Task], None]":
    # Under `python -I`, a file beside this one cannot be imported.
    application: dict[str, Any] = {}
    with open(script, "rb") as file:
        exec(compile(file.read(), script, "exec"), application)
    render: Callable[[Task], None] = application["render"]
    return render


def run_task(
    render: "Callable[[Task], None]", arguments: "list[str]", run_kept: "KeptRun | None" = None
) -> None:
    task = Task(dict(argument.split("=", 1) for argument in arguments), run_kept)
    # With a fingerprint, the application compares the scene with the one that was submitted.
    if task.scene_file and not task.values.get("SceneFingerprint"):
        report_scene_version(task.scene_file)
    render(task)


if __name__ == "__main__":
    run_task(load_application(sys.argv[1]), sys.argv[2:])
