"""Runs the `sqi` command that installed the add-on, and never waits for it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

SETTINGS_FILE = "sqi_command.json"

_KEPT_CHARACTERS = 20_000
_REINSTALL = "Run `sqi addon install` again."


def is_from_installer(variable: str) -> bool:
    """Whether `sqi` gets the value that it was installed with, in place of Blender's."""
    others = ("LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "XDG_DATA_HOME")
    return variable.startswith("PYTHON") or variable in others


class Run:
    """One command. It writes to files, as a pipe would fill up, or end it when Blender quits."""

    def __init__(self, *arguments: str) -> None:
        self.status: int | None = None
        self.stdout = ""
        self._stderr = b""
        self._files = ExitStack()
        try:
            command, environment = _read_settings()
        except (OSError, ValueError, KeyError, TypeError):
            self._fail(f"the add-on's {SETTINGS_FILE} is missing or damaged. {_REINSTALL}")
            return
        try:
            with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as errors:
                self._out, self._errors = self._reader(out.name), self._reader(errors.name)
                self._process = _start([*command, *arguments], environment, out, errors)
        except OSError as error:
            self._fail(f"cannot start {command[0]}: {error.strerror}. {_REINSTALL}")

    def has_ended(self) -> bool:
        """Also takes in what the command has printed since."""
        if self.status is None:
            self.status = self._process.poll()
            self._stderr = (self._stderr + self._errors.read())[-_KEPT_CHARACTERS:]
            if self.status is not None:
                self.stdout = self._out.read().decode("utf-8", "replace")
                self._files.close()
        return self.status is not None

    def stop(self) -> None:
        """Ends the command, and the Blender that may be reading a scene for it."""
        if self.has_ended():
            return
        with suppress(OSError):
            if sys.platform == "win32":
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                _start(command, dict(os.environ), subprocess.DEVNULL, subprocess.DEVNULL)
            else:
                os.killpg(self._process.pid, signal.SIGTERM)

    @property
    def notes(self) -> list[str]:
        """The lines on stderr so far."""
        return [it for it in self._stderr.decode("utf-8", "replace").splitlines() if it.strip()]

    @property
    def answer(self) -> dict[str, Any] | None:
        """What `--json` has printed."""
        with suppress(ValueError):
            if isinstance(value := json.loads(self.stdout), dict):
                return value
        return None

    @property
    def error(self) -> str:
        """Why it failed, in its own words."""
        notes = self.notes
        for index, line in enumerate(notes):
            if line.lower().startswith("error: "):
                return "\n".join([line[len("error: ") :], *notes[index + 1 :]])
        if notes and "No module named" in notes[-1]:
            return f"sqi is no longer installed: {notes[-1]}. {_REINSTALL}"
        return f"sqi ended with status {self.status}" + (f": {notes[-1]}" if notes else ".")

    def _reader(self, path: str) -> IO[bytes]:
        # Windows shares a temporary file only among those who open it as one.
        flags = os.O_RDONLY | getattr(os, "O_TEMPORARY", 0) | getattr(os, "O_BINARY", 0)
        return self._files.enter_context(os.fdopen(os.open(path, flags), "rb", buffering=0))

    def _fail(self, message: str) -> None:
        self._files.close()
        self.status, self._stderr = 1, f"error: {message}".encode(errors="replace")


def _read_settings() -> tuple[list[str], dict[str, str]]:
    settings = json.loads(Path(__file__).with_name(SETTINGS_FILE).read_bytes())
    environment = {name: it for name, it in os.environ.items() if not is_from_installer(name)}
    environment.update(settings["environment"], PYTHONIOENCODING="utf-8")
    # A desktop's PATH may lack the Blender that `sqi` reads scenes with.
    environment["PATH"] = os.pathsep.join(filter(None, (settings["path"], os.environ.get("PATH"))))
    return settings["command"], environment


def _start(
    command: list[str], environment: dict[str, str], stdout: Any, stderr: Any
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        env=environment,
        cwd=tempfile.gettempdir(),  # Blender's own may have been removed
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
