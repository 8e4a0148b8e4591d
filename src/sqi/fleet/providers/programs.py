"""Running a provider's programs, and passing on what they say."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from sqi.documents import Node, Scalar, values
from sqi.fleet.providers.base import ProviderError
from sqi.formatting import one_line

TOKEN_VARIABLE = "SQI_WORKER_JOIN_TOKEN"
MAX_WORDS_CHARS = 500
MAX_OUTPUT_BYTES = 64 * 2**20  # the largest fleet, with 600 bytes for each launch
TAIL_BYTES = 8192

_LOOK_EVERY_S = 0.05
# Any token of a farm, since a launch may be older than this process. And base64, in which a
# cloud's program may repeat the user data.
_SECRET = re.compile(r"sqi_[A-Za-z0-9_-]{43}|[A-Za-z0-9+/]{76,}=*")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def require_posix(node: Node, what: str) -> None:
    if os.name != "posix":
        raise node.error(f"{what}: this provider needs a Unix shell; run the fleet on Linux")


def read_arguments(node: Node, what: str) -> tuple[str, ...]:
    """A list, or text that is split as a shell would."""
    if not isinstance(node, Scalar):
        return tuple(values.as_text(it, what) for it in values.as_list(node, what))
    try:
        return tuple(shlex.split(values.as_text(node, what)))
    except ValueError:
        raise node.error(
            f"{what}: a quotation is not closed, or a backslash ends it; mend that, or write a list"
        ) from None


def read_worker_command(node: Node, what: str) -> tuple[str, ...]:
    """Without its `start`, whether or not that was written."""
    words = read_arguments(node, what := f"{what}, worker_command")
    words = words[:-1] if words[-1:] == ("start",) else words
    if not words or not words[0].strip():
        raise node.error(f"{what}: it names no program; write one such as /opt/sqi/bin/sqi-worker")
    return words


def export_lines(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def inherited_variables() -> dict[str, str]:
    """The controller's own settings, and its token above all, are for no one else."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SQI_")}


def as_words(text: str, secret: str = "") -> str:
    """One short line without secrets. Too long a text loses its middle."""
    text = _COLOUR.sub("", text)
    text = _SECRET.sub("[hidden]", text.replace(secret, "[hidden]") if secret else text)
    text = " ".join(one_line(text).split())
    half = MAX_WORDS_CHARS // 2 - 3
    return text if len(text) <= MAX_WORDS_CHARS else f"{text[:half]} ... {text[-half:]}"


def read_tail(file: IO[bytes]) -> str:
    """It leaves the file's position, which a running child may share, as it is."""
    start = max(0, _size_of(file) - TAIL_BYTES)
    text = os.pread(file.fileno(), TAIL_BYTES, start).decode(errors="replace")
    # A token that is cut in two would not be recognised.
    return re.sub(r"\A[\w+/-]+", "", text) if start else text


def run_program(
    title: str,
    arguments: Sequence[str],
    *,
    variables: Mapping[str, str],
    timeout_s: float,
    folder: Path | None = None,
    stdin: str = "",
) -> str:
    """Its output. `title` names it in errors.

    Its streams are nameless files and it has its own session, so a child that it leaves behind
    holds nothing up, and outlives the controller.
    """
    try:
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
        ):
            given.write(os.fsencode(stdin))
            given.seek(0)
            process = subprocess.Popen(
                arguments,
                stdin=given,
                stdout=output,
                stderr=errors,
                cwd=folder,
                env=variables,
                start_new_session=True,
            )
            if not (fault := _wait_for(process, (output, errors), timeout_s)):
                return os.pread(output.fileno(), _size_of(output), 0).decode(errors="replace")
            said = read_tail(errors).strip() or read_tail(output).strip()
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fault, said = "cannot be run", f"{place}{error.strerror}"
    words = as_words(f"{title} {fault}: {said}", variables.get(TOKEN_VARIABLE, ""))
    raise ProviderError(words.removesuffix(":"))


def _wait_for(
    process: subprocess.Popen[bytes], streams: Sequence[IO[bytes]], timeout_s: float
) -> str:
    """What went wrong, if anything."""
    deadline = time.monotonic() + timeout_s
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_EVERY_S)
            if sum(map(_size_of, streams)) > MAX_OUTPUT_BYTES:
                return f"printed more than {MAX_OUTPUT_BYTES // 2**20} MiB"
            if status := process.returncode:
                return f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
            if status == 0:
                return ""
            if time.monotonic() >= deadline:
                return f"did not end within {timeout_s:.3g} s"
    finally:
        if process.returncode is None:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)  # on a hung mount, even that signal does not end it


def _size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
