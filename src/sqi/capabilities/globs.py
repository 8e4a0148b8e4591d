"""File patterns with the rules of Go's filepath.Glob, which differ from Python's.

`*` stays in one name and matches dot files, `[^a]` negates, and a backslash escapes, except on
Windows, where it separates names and case does not matter.
"""

import errno
import ntpath
import re
from typing import NamedTuple

from sqi.capabilities.host import Host, describe_error

_NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_PIECE = re.compile(r"\[(\^?)((?:\\.|[^\]\\])+)\]|\*+|\\.|.", re.DOTALL)
_CLASS_MEMBER = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)


class Expansion(NamedTuple):
    paths: list[str]
    problems: list[str]  # places that exist but could not be read


def check_pattern(pattern: str) -> None:
    """Raise ValueError for a malformed pattern. One that can be read as for Windows passes."""
    try:
        for name in pattern.split("/"):
            _compile_name(name, ignore_case=False)
    except ValueError:
        if not ntpath.splitdrive(pattern)[0]:
            raise
        for name in re.split(r"[\\/]", pattern):
            _compile_name(name, ignore_case=True)


def expand(host: Host, pattern: str) -> Expansion:
    """The paths that match and exist. A dangling link does not."""
    start, names = _split(host, pattern)
    paths = [start]
    problems: list[str] = []

    def note(path: str, error: OSError) -> None:
        if error.errno not in _NOTHING_THERE:
            problems.append(f"cannot read {path}: {describe_error(error)}")

    for name in names:
        if not re.search(r"[*?\[\\]", name):
            paths = [host.join(path, name) for path in paths]
            continue
        matcher = _compile_name(name, ignore_case=host.is_windows)
        folders, paths = paths, []
        for folder in folders:
            try:
                entries = host.list_dir(folder or ".")
            except OSError as error:
                note(folder, error)
            else:
                paths += [host.join(folder, entry) for entry in filter(matcher.fullmatch, entries)]
    found = []
    for path in paths:
        try:
            host.stat(path)
        except OSError as error:
            note(path, error)
        else:
            found.append(path)
    return Expansion(found, problems)


def _split(host: Host, pattern: str) -> tuple[str, list[str]]:
    """The folder to start from, which is taken literally, and the names below it."""
    separator = "\\" if host.is_windows else "/"
    pattern = pattern.replace("/", separator)
    home = host.getenv("USERPROFILE" if host.is_windows else "HOME")
    if home and pattern.startswith(f"~{separator}"):
        start, rest = home, pattern[2:]
    else:
        start, rest = ntpath.splitdrive(pattern) if host.is_windows else ("", pattern)
        if rest.startswith(separator):
            start += separator
    return start, [name for name in rest.split(separator) if name]


def _compile_name(name: str, *, ignore_case: bool) -> re.Pattern[str]:
    regex = "".join(_translate(piece) for piece in _PIECE.finditer(name))
    return re.compile(regex, re.DOTALL | (re.IGNORECASE if ignore_case else 0))


def _translate(piece: re.Match[str]) -> str:
    if piece[2]:
        spans = [(first, last or first) for first, last in _CLASS_MEMBER.findall(piece[2])]
        if any(first > last for first, last in spans):
            raise ValueError(f"the range in {piece[0]} runs backwards; write it as in [0-9]")
        members = "".join(f"{re.escape(first)}-{re.escape(last)}" for first, last in spans)
        return f"[{piece[1]}{members}]"
    if piece[0] == "[":
        raise ValueError("a '[' is empty or never closed; close it, or write [[] for a plain '['")
    if piece[0].startswith("*"):
        return ".*"
    return "." if piece[0] == "?" else re.escape(piece[0][-1])
