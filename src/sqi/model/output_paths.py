"""Finds output paths that lead into a task's own folder, which is removed when the task ends."""

import re

from sqi.model.paths import form_of

_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_SOUNDS_LIKE_OUTPUT = re.compile(r"[Oo]utput|(?<![a-z])[Oo]ut(?![a-z])")
_QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019")


def is_output(name: str, data_flow: str) -> bool:
    """Of a PATH parameter. Many templates declare no dataFlow, so then the name decides."""
    if data_flow:
        return data_flow in ("OUT", "INOUT")
    return _SOUNDS_LIKE_OUTPUT.search(name) is not None


def is_relative(path: str) -> bool:
    """No shell sees a parameter, so `~/a` and a path in quotes are relative too."""
    return bool(path) and form_of(path) is None and not _URL.match(path)


def unquoted(path: str) -> str:
    """Without the spaces and quotes that come with a pasted path."""
    path = path.strip()
    while len(path) > 1 and path[0] + path[-1] in _QUOTES:
        path = path[1:-1].strip()
    return path
