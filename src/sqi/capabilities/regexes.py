"""Detectors' regular expressions: RE2, searched anywhere in a signal."""

from functools import cached_property
from typing import Any


class Regex:
    """Compiled at its first use, because a scan needs few of the built-ins' regexes."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Regex) and other.pattern == self.pattern

    def __hash__(self) -> int:
        return hash(self.pattern)

    def __repr__(self) -> str:
        return f"Regex({self.pattern!r})"

    def validate(self) -> None:
        """Raises ValueError with RE2's reason."""
        _ = self._compiled

    @property
    def has_group(self) -> bool:
        return bool(self._compiled.groups)

    def is_found_in(self, signal: str) -> bool:
        return self._compiled.search(_encodable(signal)) is not None

    def capture(self, signal: str) -> str:
        """The group named v, or else the first group. Empty when there is no match."""
        match = self._compiled.search(_encodable(signal))
        if match is None or not self.has_group:
            return ""
        return match.group(self._compiled.groupindex.get("v", 1)) or ""

    def captures(self, signal: str) -> list[str]:
        """Every group that took part in the match."""
        match = self._compiled.search(_encodable(signal))
        return [group for group in match.groups() if group] if match else []

    @cached_property
    def _compiled(self) -> Any:
        import re2

        options = re2.Options()
        options.log_errors = False
        try:
            return re2.compile(self.pattern, options)
        except re2.error as error:
            reason = error.args[0]
            text = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
            raise ValueError(text) from None


def _encodable(signal: str) -> str:
    # File names and variables may hold bytes that are not UTF-8.
    return signal.encode("utf-8", "replace").decode("utf-8")
