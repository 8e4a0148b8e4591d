"""The render engines that an add-on's source defines. A scene names its engine, not the add-on."""

import re
from collections.abc import Iterator
from itertools import islice

from sqi.capabilities.plugins.declarations import Context, Declaration

MAX_SOURCE_FILES = 20  # of one add-on

_ENGINE_CLASS = re.compile(r"^[ \t]*class \w+\([^)]{0,200}RenderEngine\b", re.MULTILINE)
_NEXT_CLASS_OR_ID = re.compile(
    r"""^[ \t]*(?:class |bl_idname[ \t]*(?::[ \w]*)?=[ \t]*(?:["']([^"'\n]+)["'])?)""", re.MULTILINE
)
_LIKELY_NAME = re.compile("engine|render", re.IGNORECASE)


def engines_in(path: str, source: str) -> Iterator[Declaration]:
    if "RenderEngine" not in source:
        return
    for engine in islice(_ENGINE_CLASS.finditer(source), 20):
        if (found := _NEXT_CLASS_OR_ID.search(source, engine.end())) and found[1]:
            yield Declaration(path, f"engine_{found[1]}")


def engines_below(context: Context, folder: str) -> Iterator[Declaration]:
    for path in islice(_likely_sources(context, folder), MAX_SOURCE_FILES):
        yield from engines_in(path, context.read(path) or "")


def _likely_sources(context: Context, folder: str) -> Iterator[str]:
    """An add-on can have thousands of files, so only those named for rendering are read."""
    host, errors = context.host, context.errors
    yield host.join(folder, "__init__.py")
    names = list(filter(_LIKELY_NAME.search, errors.catch(host.list_dir, folder) or ()))
    yield from (host.join(folder, name) for name in names if name.endswith(".py"))
    for package in (host.join(folder, name) for name in names if "." not in name):
        inner = [
            name for name in errors.catch(host.list_dir, package) or () if name.endswith(".py")
        ]
        inner.sort(key=lambda name: name != "__init__.py" and "engine" not in name.lower())
        yield from (host.join(package, name) for name in inner)
