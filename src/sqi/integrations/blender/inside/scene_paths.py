"""Applies OpenJD's path mapping rules to the paths inside the open file."""

import os
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

FILE_BLOCKS = ("images", "movieclips", "volumes", "cache_files", "fonts", "sounds")


def map_path(path: str, rules: "list[dict[str, str]]") -> str:
    """The path after the longest rule that matches whole parts of it."""
    for rule in sorted(rules, key=lambda it: -len(it["source_path"])):
        source, written = rule["source_path"], path
        is_windows = rule["source_path_format"].upper() == "WINDOWS"
        if is_windows:
            # Blender on other systems turns some of a file's backslashes into slashes.
            source, written = source.replace("\\", "/"), path.replace("\\", "/")
        source = source.rstrip("/")
        if path.startswith("//") and not (is_windows and source.startswith("//")):
            continue  # relative to the file
        start, rest = written[: len(source)], written[len(source) :]
        is_same = start.lower() == source.lower() if is_windows else start == source
        if written and is_same and rest[:1] in ("", "/"):
            destination = rule["destination_path"]
            return destination.rstrip("/\\") + rest.replace("/", os.sep) if rest else destination
    return path


def apply_path_mapping(rules: "list[dict[str, str]]") -> None:
    """Reloading a library replaces its data, so take references to data only after this."""
    if not rules:
        return
    _map_libraries(rules)
    for owner, name in _path_properties():
        path = getattr(owner, name)
        mapped = map_path(path, rules)
        if mapped != path:
            setattr(owner, name, mapped)


def _map_libraries(rules: "list[dict[str, str]]") -> None:
    # A library that is found may bring in others, with paths of their own to map.
    done: set[str] = set()
    while True:
        library = next((it for it in bpy.data.libraries if it.filepath not in done), None)
        if library is None:
            return
        mapped = map_path(library.filepath, rules)
        done.update((library.filepath, mapped))
        if mapped != library.filepath and not library.packed_file:
            library.filepath = mapped
            if os.path.isfile(mapped):
                library.reload()


def _path_properties() -> "Iterator[tuple[Any, str]]":
    for kind in FILE_BLOCKS:
        for block in getattr(bpy.data, kind):
            if not getattr(block, "packed_file", None):
                yield block, "filepath"
