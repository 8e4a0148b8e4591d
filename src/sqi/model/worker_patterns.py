"""Which workers a job may use, by their names: its options `only` and `exclude`."""

import fnmatch
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from sqi.errors import InputError

MAX_PATTERNS = 1000  # in each of the two options
MAX_WILDCARD_PATTERNS = 20  # of those; a plain name costs nothing to match
MAX_PATTERN_LENGTH = 255
MAX_WILDCARDS = 10  # in one pattern

_QUOTES = "\"'\u201c\u201d"
# Not [01-10]: whoever writes that means ten numbers, and a set would match others in silence.
_SET = re.compile(r"\[(?![^][]*(?:[0-9]{2}-|-[0-9]{2}))[^][]+\]")


def split_patterns(entries: tuple[str, ...]) -> list[str]:
    """An entry may list several, with commas between them."""
    parts = (part for entry in entries for part in entry.split(","))
    return list(dict.fromkeys(filter(None, (it.strip().strip(_QUOTES).strip() for it in parts))))


def check_patterns(option: str, entries: tuple[str, ...]) -> None:
    if sum(it.count(",") + 1 for it in entries) > MAX_PATTERNS:
        raise InputError(
            f"{option}: that is more than {MAX_PATTERNS:,} names; use a pattern such as 'render*'"
        )
    if not all(split_patterns((it,)) for it in entries):
        raise InputError(f"{option}: a name is empty; give a worker's, or one such as 'render*'")
    patterns = split_patterns(entries)
    for pattern in patterns:
        if len(pattern) > MAX_PATTERN_LENGTH or _wildcard_count(pattern) > MAX_WILDCARDS:
            raise InputError(
                f"{option}: {pattern[:40]!r} has more than {MAX_PATTERN_LENGTH} characters, or "
                f"more than {MAX_WILDCARDS} of *, ? and []; shorten it"
            )
    if sum(_wildcard_count(it) > 0 for it in patterns) > MAX_WILDCARD_PATTERNS:
        raise InputError(
            f"{option}: more than {MAX_WILDCARD_PATTERNS} patterns have *, ? or []; "
            "use wider ones, or plain names"
        )


class NamePatterns:
    """`*` is any text, `?` any character and `[1-4]` one of a set. Case does not count."""

    def __init__(self, entries: tuple[str, ...]) -> None:
        self.patterns = split_patterns(entries)
        self._names = {it.casefold() for it in self.patterns}
        self._expressions = {it: _compile(it) for it in self.patterns if _wildcard_count(it)}

    def matches(self, folded_name: str) -> bool:
        return folded_name in self._names or any(
            it.match(folded_name) for it in self._expressions.values()
        )

    def unused(self, folded_names: set[str]) -> list[str]:
        """The patterns that match none of these names."""
        return [
            pattern
            for pattern in self.patterns
            if pattern.casefold() not in folded_names
            and not ((it := self._expressions.get(pattern)) and any(map(it.match, folded_names)))
        ]


@dataclass(frozen=True)
class WorkerChoice:
    only_entries: tuple[str, ...] = ()
    exclude_entries: tuple[str, ...] = ()

    @cached_property
    def only(self) -> NamePatterns:
        return NamePatterns(self.only_entries)

    @cached_property
    def exclude(self) -> NamePatterns:
        return NamePatterns(self.exclude_entries)

    def allows(self, name: str) -> bool:
        if self.exclude_entries and self.exclude.matches(name.casefold()):
            return False
        return not self.only_entries or self.only.matches(name.casefold())


ANY_WORKER = WorkerChoice()


@lru_cache(maxsize=4096)
def worker_choice(only: tuple[str, ...], exclude: tuple[str, ...]) -> WorkerChoice:
    """Jobs with equal options share one, so that its patterns are compiled once."""
    return WorkerChoice(only, exclude) if only or exclude else ANY_WORKER


def _compile(pattern: str) -> re.Pattern[str]:
    """A name may have brackets of its own, so they also stand for themselves."""
    folded = pattern.casefold()
    readings = [folded.replace("[", "[[]")]
    if 0 < len(_SET.findall(folded)) == folded.count("["):
        readings.append(folded.replace("[^", "[!"))
    return re.compile("|".join(map(fnmatch.translate, readings)))


def _wildcard_count(pattern: str) -> int:
    return pattern.count("*") + pattern.count("?") + len(_SET.findall(pattern))
