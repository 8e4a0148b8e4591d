"""Has this machine's Blender read a scene."""

import gzip
import json
import os
import re
import subprocess
import zlib
from collections.abc import Mapping
from pathlib import Path

from sqi.errors import InputError
from sqi.integrations.blender.report import REPORT_PREFIX, SceneReport, parse_report

READ_TIMEOUT_S = 600

_SCRIPT = Path(__file__).parent / "inside" / "read_scene.py"
_FAILURE = re.compile(r"^openjd_fail: (.*)", re.MULTILINE)
_ERROR = re.compile(r"^.*error.*", re.MULTILINE | re.IGNORECASE)
_BANNER = re.compile(r"^Blender (\d+)\.(\d+)", re.MULTILINE)
# BLENDER-v405 until 4.5, and BLENDER17-01v0500 since 5.0.
_HEADER = re.compile(rb"BLENDER(?:[-_][vV](\d)|\d\d-\d\dv(\d\d))(\d\d)")
_HEADER_BYTES = 17
_GZIP, _ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


class NewerFileError(InputError):
    """This Blender is too old to open the file at all."""

    def __init__(self, message: str, saved_version: str) -> None:
        super().__init__(message)
        self.saved_version = saved_version


def read_scene(
    program: str | os.PathLike[str], path: str | os.PathLike[str], parameters: Mapping[str, object]
) -> SceneReport:
    """The report for a render with these parameters of blender-batch-render.

    None of the file's scripts run, whatever AllowScripts says.
    """
    path = os.path.abspath(path)
    saved = _read_saved_version(path)
    values = json.dumps({name: str(value) for name, value in parameters.items()})
    options = ["-b", "--disable-autoexec", path, "--python-exit-code", "1"]
    output = _run(program, [*options, "--python", str(_SCRIPT), "--", values], path)
    if f"\n{REPORT_PREFIX}" in output:
        return parse_report(output)
    banner = _BANNER.search(output) or _BANNER.search(_run(program, ["--version"], path))
    if banner and saved > (int(banner[1]), int(banner[2])):
        version = "{}.{}".format(*saved)
        raise NewerFileError(
            f"{path} was saved by Blender {version}, and {os.fspath(program)}, which is "
            f"{banner[1]}.{banner[2]}, cannot open it. Use Blender {version} or newer.",
            version,
        )
    if failure := _FAILURE.search(output):
        raise InputError(failure[1].strip())
    errors = _ERROR.findall(output)
    cause = errors[-1].strip()[:300].rstrip(".") if errors else "it ended without a word"
    raise InputError(f"Blender cannot read {path}: {cause}. Check that the file opens in Blender.")


def _run(program: str | os.PathLike[str], arguments: list[str], path: str) -> str:
    try:
        result = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=READ_TIMEOUT_S,
        )
    except OSError as error:
        raise InputError(
            f"cannot start {os.fspath(program)} to read {path}: {error.strerror}."
        ) from None
    except subprocess.TimeoutExpired:
        raise InputError(
            f"Blender did not read {path} within {READ_TIMEOUT_S} s. Check that it opens in "
            "Blender, and that its libraries are on storage that answers."
        ) from None
    return result.stdout.decode("utf-8", "replace")


def _read_saved_version(path: str) -> tuple[int, int]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"the scene {path} is not a file. Name the .blend file itself.")
    try:
        header = _HEADER.match(_read_header(path))
    except OSError as error:
        raise InputError(f"cannot read the scene {path}: {error.strerror}.") from None
    if header is None:
        raise InputError(f"{path} is not a Blender file, or is damaged. Save it again in Blender.")
    return int(header[1] or header[2]), int(header[3])


def _read_header(path: str) -> bytes:
    with open(path, "rb") as file:
        start = file.read(_HEADER_BYTES)
        file.seek(0)
        if start.startswith(_GZIP):
            try:
                return gzip.GzipFile(fileobj=file).read(_HEADER_BYTES)
            except (gzip.BadGzipFile, EOFError, zlib.error):
                return b""
        if start.startswith(_ZSTANDARD):
            import zstandard  # only here, since most commands never open a scene

            try:
                return zstandard.ZstdDecompressor().stream_reader(file).read(_HEADER_BYTES)
            except zstandard.ZstdError:
                return b""
        return start
