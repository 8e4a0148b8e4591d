"""Versions as numbers, and ranges of them such as `>=20.0,<21`."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

Parts = tuple[int, ...]

_VERSION = re.compile(r"[vr]?[0-9]{1,18}(?:(?:[._-]|[._-]?[a-z]{1,8}\.?)[0-9]{1,18})*[a-z]{0,8}")
_BOUND = re.compile(r"(>=|<=|==|!=|>|<|=)\s*(.*)", re.DOTALL)
_ORDERINGS: dict[str, Callable[[Parts, Parts], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


class Version(NamedTuple):
    """`depth` parts name the release; later ones count only for a bound that goes that far.

    So Houdini 20.5.445, whose tag is houdini-20.5, meets both `<=20.5` and `>=20.5.400`.
    """

    parts: Parts
    depth: int
    text: str


class Bound(NamedTuple):
    comparison: str
    parts: Parts

    def admits(self, version: Version) -> bool:
        ordering = _ORDERINGS.get(self.comparison)
        if ordering is None:
            is_within = _sized(version.parts, len(self.parts)) == self.parts
            return is_within != (self.comparison == "!=")
        length = max(len(self.parts), version.depth)
        return ordering(_sized(version.parts, length), _sized(self.parts, length))


def numeric_parts(text: str) -> Parts:
    """`15.1v3` gives (15, 1, 3). Text that is no version gives no parts."""
    text = text.strip().lower()
    return tuple(map(int, re.findall(r"[0-9]+", text))) if _VERSION.fullmatch(text) else ()


def read_version(release: str, exact: str = "") -> Version | None:
    parts, exact_parts = numeric_parts(release), numeric_parts(exact)
    if not parts:
        return None
    if exact_parts[: len(parts)] == parts:
        return Version(exact_parts, len(parts), exact.strip())
    return Version(parts, len(parts), release.strip())


def is_range(value: str) -> bool:
    return value.lstrip().startswith(("<", ">", "=", "!="))


@lru_cache(maxsize=4096)
def parse_range(value: str) -> tuple[Bound, ...]:
    """Raises ValueError, with the cause, for a malformed range."""
    bounds = []
    for piece in map(str.strip, value.split(",")):
        if not piece:
            raise ValueError("a comma has nothing on one side")
        match = _BOUND.fullmatch(piece)
        if match is None:
            raise ValueError(f"{piece!r} does not start with >=, >, <=, <, == or !=")
        if not match[2]:
            raise ValueError(f"{match[1]} has no version after it")
        if not (parts := numeric_parts(match[2])):
            raise ValueError(f"{match[2]!r} after {match[1]} is not a version")
        bounds.append(Bound(match[1], parts))
    return tuple(bounds)


def in_range(version: Version, value: str) -> bool:
    return all(bound.admits(version) for bound in parse_range(value))


@lru_cache(maxsize=4096)
def can_be_met(value: str) -> bool:
    """Whether any version is in the range. The lowest would be at a bound or just above it."""
    bounds = parse_range(value)
    for depth in range(1, max(len(bound.parts) for bound in bounds) + 2):
        candidates: set[Parts] = {(0,)}
        for _, parts in bounds:
            candidates |= {parts, _next(parts), _next(_sized(parts, max(len(parts), depth)))}
        if any(in_range(Version(parts, depth, ""), value) for parts in candidates):
            return True
    return False


def _next(parts: Parts) -> Parts:
    return (*parts[:-1], parts[-1] + 1)


def _sized(parts: Parts, length: int) -> Parts:
    return parts[:length] + (0,) * (length - len(parts))
