"""A change to the machine that can be shown before it is made, and what a system must provide."""

import shlex
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from sqi.cli.worker.service.places import Places
from sqi.connect.local import write_private_file
from sqi.errors import SqiError

# Isolated, so that neither the current folder nor a variable chooses the code.
RUN_WORKER = ("-I", "-m", "sqi.cli.worker")


class Step(NamedTuple):
    text: str
    take: Callable[[], object]
    content: str = ""
    """Of a file, for --dry-run."""


class Service(Protocol):
    places: Places
    account: str
    log_hint: str

    def check(self) -> None:
        """Raises InputError if this user cannot change services here."""

    def is_installed(self) -> bool: ...

    def as_account(self) -> AbstractContextManager[object]:
        """For work in the data directory, where a task may have left links."""

    def preparing_steps(self) -> list[Step]:
        """They make the account and the data directory."""

    def starting_steps(self) -> list[Step]: ...

    def removing_steps(self) -> list[Step]: ...


def write_step(path: Path, content: str) -> Step:
    """For a file that everybody may read."""

    def write() -> None:
        write_private_file(path, content.encode())
        path.chmod(0o644)

    return Step(f"write {path}", write, content)


def remove_step(path: Path) -> Step:
    return Step(f"remove {path}", lambda: path.unlink(missing_ok=True))


def command_step(*command: str, note: str = "") -> Step:
    return Step(
        f"run {shlex.join(command)}" + (f" ({note})" if note else ""), lambda: run(*command)
    )


def run(*command: str) -> None:
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        said = (result.stderr or result.stdout).strip() or f"status {result.returncode}"
        raise SqiError(f"`{shlex.join(command)}` failed: {said}\nMend that, and run this again.")
