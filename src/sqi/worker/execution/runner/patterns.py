"""Looks for a step's fail and retry patterns in what one attempt prints."""

from collections.abc import Sequence
from functools import lru_cache

from sqi.capabilities.regexes import Regex


class PatternWatch:
    """Remembers the first line that one of its patterns is found in."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """Raises ValueError for a pattern that RE2 refuses."""
        self.line: str | None = None
        self._regexes = [_compile(pattern) for pattern in patterns]

    def read(self, line: str) -> None:
        if self.line is None:
            for regex in self._regexes:
                if regex.is_found_in(line):
                    self.line = line


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Regex:
    regex = Regex(pattern)
    try:
        regex.validate()
    except ValueError as error:
        raise ValueError(f"the log pattern {pattern!r} is not valid RE2 ({error})") from None
    return regex
