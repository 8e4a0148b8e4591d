"""Collects the lines in which an attempt announces its frames, outputs, warnings and scene.

The runner does this, because it has the task's own view of the files, and sees lines that a full
log drops.
"""

import os
import re
import stat

import msgspec

from sqi.model import task_report as limits
from sqi.model.job_warnings import DEFAULT_KIND, KIND_PATTERN, MIXED_VERSIONS, tidy
from sqi.model.task_report import MISSING_OUTPUT, ReportedOutput, ReportedWarning, TaskReport
from sqi.worker.execution.runner.redaction import MASK

_LINE = re.compile(r"sqi_(frame|output|warning|scene_version):(.*)", re.DOTALL)
_FRAME = re.compile(r"-?[0-9]{1,15}")
_KIND = re.compile(rf"\[({KIND_PATTERN})\](.*)", re.DOTALL)
_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9/\\]*(?:\.\w+)?$")

_BAD_LINE = "bad-announcement"
_LIMIT = "limit"
_TOO_MANY_OUTPUTS = (
    f"some outputs are not listed: an attempt may announce {limits.MAX_OUTPUTS:,}, with "
    f"{limits.MAX_OUTPUT_BYTES >> 20} MiB of paths; use smaller chunks"
)
_TOO_MANY_WARNINGS = (
    f"some warnings are only in the task's log: an attempt may have {limits.MAX_WARNINGS} "
    f"different ones, on {limits.MAX_WARNED_FRAMES:,} frames in all"
)


class Announcements:
    def __init__(self, frame: int | None = None) -> None:
        self._frame = frame
        self._paths: dict[tuple[int | None, str], None] = {}
        self._path_bytes = 0
        self._warnings: dict[tuple[str, str], dict[int | None, None]] = {}
        self._warned_count = 0
        self._scene_version = ""

    def read(self, line: str) -> None:
        """Take one line of output, which is already redacted."""
        if not (match := _LINE.match(line)):
            return
        text = match[2].strip().encode(errors="backslashreplace").decode()
        if match[1] == "frame":
            self._set_frame(text)
        elif match[1] == "output":
            self._add_path(text)
        elif match[1] == "scene_version":
            self._scene_version = text
        elif named := _KIND.match(text):
            self._warn(named[1], named[2].strip() or named[1], self._frame)
        elif text:
            self._warn(DEFAULT_KIND, text, self._frame)

    def report(self) -> TaskReport | None:
        """Measure the files. Call it when the task has ended, and before its folder is removed."""
        outputs = []
        for frame, path in self._paths:
            size = _size_of(path)
            if isinstance(size, int):
                outputs.append(ReportedOutput(frame, path, size))
            else:
                message = f"the announced output {_without_frame(path, frame)} {size}"
                self._warn(MISSING_OUTPUT, message, frame)
        if self._scene_version:
            message = f"the scene changed during the job; these frames are of {self._scene_version}"
            for output in outputs:
                self._warn(MIXED_VERSIONS, message, output.frame)
        warnings = [ReportedWarning(*key, tuple(it)) for key, it in self._warnings.items()]
        return TaskReport(tuple(outputs), tuple(warnings)) if outputs or warnings else None

    def _set_frame(self, text: str) -> None:
        self._frame = int(text) if _FRAME.fullmatch(text) else None
        if text and self._frame is None:
            fix = "print a whole number of up to 15 digits, or nothing"
            self._warn(_BAD_LINE, f"sqi_frame: {text[:40]!r} is no frame; {fix}", None)

    def _add_path(self, path: str) -> None:
        if not 0 < len(path) <= limits.MAX_PATH_CHARS:
            message = f"sqi_output: needs a path of 1 to {limits.MAX_PATH_CHARS:,} characters"
            self._warn(_BAD_LINE, message, self._frame)
        elif (self._frame, path) not in self._paths:
            self._path_bytes += len(msgspec.json.encode(path))
            if (
                len(self._paths) < limits.MAX_OUTPUTS
                and self._path_bytes <= limits.MAX_OUTPUT_BYTES
            ):
                self._paths[self._frame, path] = None
            else:
                self._warnings[_LIMIT, _TOO_MANY_OUTPUTS] = {None: None}

    def _warn(self, kind: str, message: str, frame: int | None) -> None:
        key = tidy(kind, message)
        if frame in self._warnings.get(key, ()):
            return
        has_room = key in self._warnings or len(self._warnings) < limits.MAX_WARNINGS
        if has_room and self._warned_count < limits.MAX_WARNED_FRAMES:
            self._warnings.setdefault(key, {})[frame] = None
            self._warned_count += 1
        else:
            self._warnings[_LIMIT, _TOO_MANY_WARNINGS] = {None: None}


def _size_of(path: str) -> int | str:
    """The size in bytes, which is 0 for a folder, or else why there is none."""
    if not os.path.isabs(path):
        return "is not an absolute path"
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return "cannot be checked: its path holds a secret" if MASK in path else "does not exist"
    except OSError as error:
        return f"cannot be checked: {error.strerror}"
    return found.st_size if stat.S_ISREG(found.st_mode) else 0


def _without_frame(path: str, frame: int | None) -> str:
    """With #### for the frame's number, so that all the frames share one warning."""
    number = _LAST_NUMBER.search(path)
    if frame is None or number is None or number[1].lstrip("0") != str(abs(frame)).lstrip("0"):
        return path
    return f"{path[: number.start(1)]}####{path[number.end(1) :]}"
