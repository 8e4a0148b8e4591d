"""Turns storage locations into a worker's path mapping rules, and finds paths that none covers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from string import ascii_lowercase, ascii_uppercase
from typing import Literal, NamedTuple

from msgspec import Struct

from sqi.model.catalog import StorageLocation
from sqi.model.plan import Parameter
from sqi.model.profile import WorkerProfile

PathForm = Literal["WINDOWS", "POSIX"]  # as OpenJD spells them

_WINDOWS_START = re.compile(r"[A-Za-z]:(?:[\\/]|$)|\\|//[^/]")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)  # OpenJD folds no other letters
_LONGEST_SHOWN = 300


class PathRule(Struct, frozen=True):
    source_form: PathForm
    source: str
    destination: str

    def covers(self, path: str) -> bool:
        root = _parts(self.source, self.source_form)
        return _parts(path, self.source_form)[: len(root)] == root


class Place(NamedTuple):
    """All that a worker's rules depend on."""

    compute_location: str
    system: str

    @property
    def form(self) -> PathForm:
        return "WINDOWS" if self.system == "windows" else "POSIX"


class UnmappedPath(NamedTuple):
    parameter: str
    path: str

    def describe(self, workers: str, system: str) -> str:
        form = "Windows" if form_of(self.path) == "WINDOWS" else "POSIX"
        cut = "..." if len(self.path) > _LONGEST_SHOWN else ""
        return (
            f"parameter {self.parameter} is the {form} path {self.path[:_LONGEST_SHOWN]}{cut}, "
            f"which no storage location maps for {workers}; give a storage location both a root "
            f"that holds this path and a root for {system}, or submit a {system} path"
        )


def place_of(profile: WorkerProfile) -> Place:
    system = tag.value.lower() if (tag := profile.tags.get("os")) else "linux"
    return Place(profile.compute_location.lower(), "macos" if system == "darwin" else system)


def form_of(path: str) -> PathForm | None:
    """None for a relative path or a URL."""
    if _WINDOWS_START.match(path):
        return "WINDOWS"
    return "POSIX" if path.startswith("/") else None


def rules_for(locations: Iterable[StorageLocation], place: Place) -> tuple[PathRule, ...]:
    """The longest source comes first, and wins."""
    own_roots, rules = [], []
    for location in sorted(locations, key=lambda it: it.unique_name):
        roots = {key.lower(): _whole(root) for key, root in location.roots.items()}
        if own := _own_root(roots, place):
            own_roots.append(own)
            rules += [
                PathRule(form, root, own)
                for root in sorted(set(roots.values()) - {own})
                if (form := form_of(root))
            ]
    # With /mnt elsewhere and /mnt/proj here, /mnt/proj/a must not become /mnt/proj/proj/a.
    staying = [
        PathRule(place.form, own, own) for own in own_roots if any(it.covers(own) for it in rules)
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
    """The first path that is in another system's form and stays so."""
    for name, path in paths:
        # //a/b is valid on either system, and Blender reads it as relative to the scene.
        is_foreign = form_of(path) not in (None, own_form) and not path.startswith("//")
        if is_foreign and not any(rule.covers(path) for rule in rules):
            return UnmappedPath(name, path)
    return None


def _own_root(roots: Mapping[str, str], place: Place) -> str | None:
    systems = ("macos", "darwin") if place.system == "macos" else (place.system,)
    found = (roots.get(key, "") for key in (place.compute_location, *systems, "default") if key)
    return next((root for root in found if form_of(root) == place.form), None)


def _whole(root: str) -> str:
    """A bare `Z:` would mean the drive's current folder."""
    return f"{root}\\" if re.fullmatch("[A-Za-z]:", root) else root


def _parts(path: str, form: PathForm) -> tuple[str, ...]:
    if form == "WINDOWS":
        return PureWindowsPath(path.translate(_ASCII_LOWER)).parts
    return PurePosixPath(path).parts
