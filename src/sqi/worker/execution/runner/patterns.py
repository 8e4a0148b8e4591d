"""Looks for a step's fail and retry patterns in what one attempt prints."""

from collections.abc import Sequence
from functools import lru_cache

from sqi.capabilities.regexes import Regex

_MAX_JOINED_PIECES = 16  # about a million characters


class PatternWatch:
    """Remembers the first line that one of its patterns is found in."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """Raises ValueError for a pattern that RE2 refuses."""
        self._line: str | None = None
        self._pieces: list[str] = []
        self._regexes = [_compile(pattern) for pattern in patterns]

    @property
    def line(self) -> str | None:
        """Ask only once the action has ended."""
        self.end_line()
        return self._line

    @property
    def is_searching(self) -> bool:
        return self._line is None and bool(self._regexes)

    def read(self, text: str, is_cut: bool = False) -> None:
        """`is_cut` says that the line goes on in the next call."""
        if self.is_searching:
            self._pieces.append(text)
            if not is_cut:
                self.end_line()
            elif len(self._pieces) > _MAX_JOINED_PIECES:
                self.end_line()
                self._pieces.append(text)  # for a match that begins in it

    def end_line(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and self._line is None:
            line = "".join(pieces)
            if any(regex.is_found_in(line) for regex in self._regexes):
                self._line = line

    def forget(self) -> None:
        self._line, self._pieces = None, []


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Regex:
    regex = Regex(pattern)
    try:
        regex.validate()
    except ValueError as error:
        raise ValueError(f"the log pattern {pattern!r} is not valid RE2 ({error})") from None
    return regex
