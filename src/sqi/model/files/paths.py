"""The paths in a manifest: which are allowed, and where each lies in a worker's copy.

A path is absolute, in the submitter's spelling. A copy mirrors the submitter's disks, so that files
which name each other by relative paths still find each other.
"""

import re
import unicodedata
from collections.abc import Iterable

from sqi.errors import InputError

MAX_PATH_CHARS = 2000
MAX_NAME_BYTES = 255
MAX_DEPTH = 100

Parts = tuple[str, ...]

_POSIX, _NETWORK, _DRIVE = "root", "unc", "drive-"
_SHOWN_CHARS = 300
_DRIVE_START = re.compile(r"[A-Za-z]:\\")


def parts_of(path: str) -> Parts:
    """Its place in a copy. Raises InputError unless it is plain, and so cannot lead elsewhere."""
    if path.startswith("/"):
        start, rest, separator, foreign = _POSIX, path[1:], "/", "\\"
    elif _DRIVE_START.match(path):
        start, rest, separator, foreign = _DRIVE + path[0].lower(), path[3:], "\\", "/:"
    elif path.startswith("\\\\") and path[2:3] not in "?":
        start, rest, separator, foreign = _NETWORK, path[2:], "\\", "/:"
    else:
        raise refusal(
            path, "is not a full path; write it like /shots/a.blend or C:\\shots\\a.blend"
        )
    names = rest.split(separator) if rest else []
    if len(path) > MAX_PATH_CHARS or len(names) > MAX_DEPTH:
        limit = f"{MAX_PATH_CHARS:,} characters or {MAX_DEPTH} folders"
        raise refusal(path, f"has more than {limit}; move it to a shorter path")
    if "" in names or "." in names or ".." in names:
        raise refusal(path, "has an empty name, `.` or `..` in it; write it without")
    for letter in "\0" + foreign:
        if letter in rest:
            raise refusal(
                path, f"has {letter!r} in a name, which not every system takes; rename it"
            )
    if not rest.isascii() or len(rest) > MAX_NAME_BYTES:
        _check_bytes(path, names)
    return (start, *names)


def path_of(parts: Parts) -> str:
    if parts[0] == _POSIX:
        return "/" + "/".join(parts[1:])
    start = "\\\\" if parts[0] == _NETWORK else f"{parts[0].removeprefix(_DRIVE).upper()}:\\"
    return start + "\\".join(parts[1:])


def is_place(parts: Parts) -> bool:
    """Whether something at this place in a copy has a path on the submitter's machine."""
    return len(parts) > 1 and bool(re.fullmatch(f"{_POSIX}|{_NETWORK}|{_DRIVE}[a-z]", parts[0]))


def top_folder(path: str) -> str:
    """The drive, the share, or the first folder below `/`."""
    parts = parts_of(path)
    return path_of(parts[: {_POSIX: 2, _NETWORK: 3}.get(parts[0], 1)])


def is_windows(parts: Parts) -> bool:
    return parts[0] != _POSIX


def folded(parts: Iterable[str]) -> str:
    """Equal for names that some file system takes for one."""
    return unicodedata.normalize("NFD", "/".join(parts)).casefold()


def key_of(parts: Parts) -> str:
    """Equal for names that the submitter's system takes for one. It ends in a slash."""
    return (folded(parts) if is_windows(parts) else "/".join(parts)) + "/"


def refusal(path: str, cause: str) -> InputError:
    shown = path[:_SHOWN_CHARS].encode(errors="backslashreplace").decode()
    return InputError(f"{shown}{'...' * (len(path) > _SHOWN_CHARS)} {cause}")


def _check_bytes(path: str, names: list[str]) -> None:
    try:
        longest = max(len(name.encode()) for name in names)
    except UnicodeError:
        raise refusal(path, "has a name that is not UTF-8; rename it") from None
    if longest > MAX_NAME_BYTES:
        raise refusal(path, f"has a name of more than {MAX_NAME_BYTES} bytes; rename it")
