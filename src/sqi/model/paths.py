"""Turns storage locations into a worker's path mapping rules, and finds paths that none covers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from pathlib import PurePosixPath, PureWindowsPath
from string import ascii_lowercase, ascii_uppercase
from typing import Literal, NamedTuple

from msgspec import Struct

from sqi.model.catalog import StorageLocation
from sqi.model.plan import Parameter
from sqi.model.profile import WorkerProfile

PathForm = Literal["WINDOWS", "POSIX"]  # as OpenJD spells them

SYSTEMS = ("linux", "macos", "windows")

_WINDOWS_START = re.compile(r"[A-Za-z]:(?:[\\/]|$)|\\|//[^/]")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)  # OpenJD folds no other letters
_LONGEST_SHOWN = 300


class PathRule(Struct, frozen=True):
    source_form: PathForm
    source: str
    destination: str
    location: str = ""  # the name of the storage location, for messages

    def covers(self, path: str) -> bool:
        root = _parts(self.source, self.source_form)
        return _parts(path, self.source_form)[: len(root)] == root

    def below(self, path: str) -> tuple[str, ...]:
        """The names that a covered path has after the source."""
        whole = PureWindowsPath(path) if self.source_form == "WINDOWS" else PurePosixPath(path)
        return whole.parts[len(_parts(self.source, self.source_form)) :]

    def has_source_of(self, other: "PathRule") -> bool:
        return self.covers(other.source) and other.covers(self.source)

    def is_left_by(self, path: str) -> bool:
        """Whether `..` climbs out of the source, above which the two systems' folders differ."""
        below = _parts(path, self.source_form)[len(_parts(self.source, self.source_form)) :]
        return any(depth < 0 for depth in accumulate(-1 if it == ".." else 1 for it in below))


class Place(NamedTuple):
    """The facts about a worker that decide its path mapping rules."""

    compute_location: str
    system: str

    @property
    def form(self) -> PathForm:
        return "WINDOWS" if self.system == "windows" else "POSIX"


class UnmappedPath(NamedTuple):
    parameter: str  # empty for the root of a storage location on which an upload has left files
    path: str
    conflicts: tuple[str, ...] = ()  # the locations that would map it to different places
    left_root: str = ""  # the root that it climbs out of

    def describe(self, workers: str, system: str) -> str:
        if not self.parameter:
            return (
                f"the job's files under {self.path[:_LONGEST_SHOWN]} were not uploaded, and their "
                f"storage location has no root for {workers}; give it one, or submit the job again"
            )
        form = "Windows" if form_of(self.path) == "WINDOWS" else "POSIX"
        cut = "..." if len(self.path) > _LONGEST_SHOWN else ""
        start = f"parameter {self.parameter} is the {form} path {self.path[:_LONGEST_SHOWN]}{cut}"
        if self.conflicts:
            return (
                f"{start}, which storage locations {' and '.join(self.conflicts)} map to different "
                f"places for {workers}; keep the root that they share in only one of them"
            )
        if self.left_root:
            return (
                f"{start}, which leaves the root {self.left_root} through `..` and cannot be "
                f"mapped for {workers}; write the path without `..`"
            )
        return (
            f"{start}, "
            f"which no storage location maps for {workers}; give a storage location both a root "
            f"that holds this path and a root for {system}, or submit a {system} path"
        )


def place_of(profile: WorkerProfile) -> Place:
    system = tag.value.lower() if (tag := profile.tags.get("os")) else "linux"
    return Place(profile.compute_location.lower(), "macos" if system == "darwin" else system)


def known_place_of(profile: WorkerProfile) -> Place | None:
    """None if the system was set by hand, since the worker judges paths by its real one."""
    tag = profile.tags.get("os")
    return place_of(profile) if tag and tag.source == "auto" else None


def form_of(path: str) -> PathForm | None:
    """The path's form, POSIX or Windows. None for a relative path or a URL."""
    if _WINDOWS_START.match(path):
        return "WINDOWS"
    return "POSIX" if path.startswith("/") else None


def rules_for(locations: Iterable[StorageLocation], place: Place) -> tuple[PathRule, ...]:
    """The longest source comes first, and wins."""
    ordered = sorted(locations, key=lambda it: it.unique_name)
    return _rules(((it.name, it.roots) for it in ordered), place)


def held_roots(locations: Iterable[StorageLocation], place: Place) -> list[PathRule]:
    """A rule for every root, its own too, of each location that has a root for the place."""
    rules = []
    for location in locations:
        roots = {key.lower(): _whole(root) for key, root in location.roots.items()}
        if own := _own_root(roots, place):
            forms = ((form_of(root), root) for root in sorted(set(roots.values())))
            rules += [PathRule(form, root, own, location.name) for form, root in forms if form]
    return sorted(rules, key=lambda it: -len(_parts(it.source, it.source_form)))


def _rules(
    locations: Iterable[tuple[str, Mapping[str, str]]], place: Place
) -> tuple[PathRule, ...]:
    own_roots, rules = [], []
    for name, written in locations:
        roots = {key.lower(): _whole(root) for key, root in written.items()}
        if own := _own_root(roots, place):
            own_roots.append((own, name))
            rules += [
                PathRule(form, root, own, name)
                for root in sorted(set(roots.values()) - {own})
                if (form := form_of(root))
            ]
    # With /mnt elsewhere and /mnt/proj here, /mnt/proj/a must not become /mnt/proj/proj/a.
    staying = [
        PathRule(place.form, own, own, name)
        for own, name in own_roots
        if any(it.covers(own) for it in rules)
    ]
    return tuple(sorted(staying + rules, key=lambda it: -len(_parts(it.source, it.source_form))))


def path_values(parameters: Mapping[str, Parameter]) -> Iterator[tuple[str, str]]:
    """Each path, after the name of its parameter."""
    for name, parameter in parameters.items():
        if parameter.type == "PATH":
            yield name, parameter.value
        elif parameter.type == "LIST[PATH]":
            yield from ((name, path) for path in parameter.value)


def find_unmapped(
    paths: Iterable[tuple[str, str]], rules: Sequence[PathRule], own_form: PathForm
) -> UnmappedPath | None:
    """The first path that stays in another system's form, or that the rules might map wrongly."""
    conflicts_of = cache(lambda rule: _conflicts(rule, rules))  # a step may list thousands of paths
    for name, path in paths:
        if rule := next((it for it in rules if it.covers(path)), None):
            if conflicts := conflicts_of(rule):
                return UnmappedPath(name, path, conflicts=conflicts)
            if rule.source != rule.destination and rule.is_left_by(path):
                return UnmappedPath(name, path, left_root=rule.source)
        # //a/b is valid on either system, and Blender reads it as relative to the scene.
        elif form_of(path) not in (None, own_form) and not path.startswith("//"):
            return UnmappedPath(name, path)
    return None


def ambiguous_roots(roots_by_name: Mapping[str, Mapping[str, str]]) -> dict[tuple[str, ...], str]:
    """One shared root for each group of locations that would be ambiguous on some worker."""
    keys = {key.lower() for roots in roots_by_name.values() for key in roots}
    ambiguous: dict[tuple[str, ...], str] = {}
    for key in ("", *sorted(keys - {*SYSTEMS, "darwin", "default"})):
        for system in SYSTEMS:
            rules = _rules(roots_by_name.items(), Place(key, system))
            for rule in rules:
                if conflicts := _conflicts(rule, rules):
                    ambiguous.setdefault(conflicts, rule.source)
    return ambiguous


def _conflicts(rule: PathRule, rules: Sequence[PathRule]) -> tuple[str, ...]:
    """The locations that have this rule's source, unless they agree on where it leads."""
    tied = [it for it in rules if it.source_form == rule.source_form and it.has_source_of(rule)]
    form = form_of(rule.destination) or "POSIX"
    if len({_parts(it.destination, form) for it in tied}) < 2:
        return ()
    return tuple(sorted({it.location for it in tied}))


def _own_root(roots: Mapping[str, str], place: Place) -> str | None:
    systems = ("macos", "darwin") if place.system == "macos" else (place.system,)
    found = (roots.get(key, "") for key in (place.compute_location, *systems, "default") if key)
    return next((root for root in found if form_of(root) == place.form), None)


def _whole(root: str) -> str:
    """Add the separator to a bare drive, since `Z:` means the drive's current folder."""
    return f"{root}\\" if re.fullmatch("[A-Za-z]:", root) else root


def _parts(path: str, form: PathForm) -> tuple[str, ...]:
    if form == "WINDOWS":
        return PureWindowsPath(path.translate(_ASCII_LOWER)).parts
    return PurePosixPath(path).parts
