"""File patterns with the rules of Go's filepath.Glob, which differ from Python's.

`*` stays in one name and matches dot files, `[^a]` negates, and a backslash escapes, except on
Windows, where it separates names and case does not matter.
"""

import ntpath
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.host import Host

_SPECIAL = re.compile(r"[*?\[\\]")
_PIECE = r"(?s)\[(\^?)((?:\\.|[^\]\\])+)\]|\*+|\\.|."
_CLASS_MEMBER = r"(?s)\\?(.)(?:-\\?(.))?"


class Expansion(NamedTuple):
    paths: list[str]
    problems: list[str]  # places that exist but could not be read


def check_pattern(pattern: str) -> None:
    """Raise ValueError for a malformed pattern. One that can be read as for Windows passes."""
    try:
        for name in pattern.split("/"):
            _compile_name(name, False)
    except ValueError:
        if not ntpath.splitdrive(pattern)[0]:
            raise
        for name in re.split(r"[\\/]", pattern):
            _compile_name(name, True)


def expand(host: Host, pattern: str, base: str = "") -> Expansion:
    """The paths that match and exist. A dangling link does not.

    A relative pattern starts at `base`, which is taken literally.
    """
    errors = ReadErrors()
    paths = candidates(host, pattern, errors, base)
    return Expansion([path for path in paths if errors.catch(host.stat, path)], errors.problems)


def candidates(host: Host, pattern: str, errors: ReadErrors, base: str = "") -> list[str]:
    """The paths that match, whether or not they exist."""
    start, names = _split(host, pattern)
    paths = [start or base]
    for name in names:
        if not _SPECIAL.search(name):
            paths = [host.join(path, name) for path in paths]
            continue
        paths = [
            host.join(folder, entry)
            for folder in paths
            for entry in matching_names(
                name, errors.catch(host.list_dir, folder or ".") or (), host.is_windows
            )
        ]
    return paths


def find(host: Host, pattern: str, errors: ReadErrors, base: str = "") -> list[str]:
    """`expand`, with its problems added to `errors`."""
    paths, problems = expand(host, pattern, base)
    errors.problems += problems
    return paths


def matching_names(pattern: str, names: Iterable[str], ignore_case: bool) -> list[str]:
    # Compiling costs more than most checks, and the plain start of a pattern usually rules all out.
    start = _SPECIAL.split(pattern, maxsplit=1)[0].lower()
    likely = [name for name in names if name.lower().startswith(start)]
    return likely and list(filter(_compile_name(pattern, ignore_case).fullmatch, likely))


def _split(host: Host, pattern: str) -> tuple[str, list[str]]:
    """The folder to start from, which is taken literally, and the names below it."""
    separator = host.paths.sep
    pattern = pattern.replace("/", separator)
    if pattern.startswith(f"~{separator}") and (home := host.home()):
        start, rest = home, pattern[2:]
    else:
        start, rest = host.paths.splitdrive(pattern)
        if rest.startswith(separator):
            start += separator
    return start, [name for name in rest.split(separator) if name]


@lru_cache(maxsize=512)
def _compile_name(name: str, ignore_case: bool) -> re.Pattern[str]:
    segments = [""]  # what stands between the stars
    for piece in re.finditer(_PIECE, name):
        if piece[0].startswith("*"):
            segments.append("")
        else:
            segments[-1] += _translate(piece)
    # Atomic groups, since backtracking over many stars would take exponential time.
    inner = "".join(f"(?>.*?{segment})" for segment in segments[1:-1])
    regex = f"{segments[0]}{inner}.*{segments[-1]}" if len(segments) > 1 else segments[0]
    return re.compile(regex, re.DOTALL | (re.IGNORECASE if ignore_case else 0))


def _translate(piece: re.Match[str]) -> str:
    if piece[2]:
        spans = [(first, last or first) for first, last in re.findall(_CLASS_MEMBER, piece[2])]
        if any(first > last for first, last in spans):
            raise ValueError(f"the range in {piece[0]} runs backwards; write it as in [0-9]")
        members = "".join(f"{re.escape(first)}-{re.escape(last)}" for first, last in spans)
        return f"[{piece[1]}{members}]"
    if piece[0] == "[":
        raise ValueError("a '[' is empty or never closed; close it, or write [[] for a plain '['")
    return "." if piece[0] == "?" else re.escape(piece[0][-1])
