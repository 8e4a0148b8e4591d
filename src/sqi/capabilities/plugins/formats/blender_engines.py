"""The render engines that an add-on's source defines. A scene names its engine, not the add-on."""

import re
from collections.abc import Iterator
from itertools import islice

from sqi.capabilities.plugins.declarations import Context, Declaration

MAX_SOURCE_FILES = 20  # of one add-on

_ENGINE_CLASS = re.compile(r"^[ \t]*class \w+\([^)]{0,200}RenderEngine\b", re.MULTILINE)
_ASSIGNED = r"""[ \t]*(?::[ \w]*)?=[ \t]*(?:["'](?P<text>[^"'\n]+)["']|(?P<constant>\w+))?"""
_NEXT_CLASS_OR_ID = re.compile(rf"^[ \t]*(?:class |bl_idname{_ASSIGNED})", re.MULTILINE)
_LIKELY_NAME = re.compile("engine|render", re.IGNORECASE)


def engines_in(path: str, source: str) -> Iterator[Declaration]:
    if "RenderEngine" not in source:
        return
    for engine in islice(_ENGINE_CLASS.finditer(source), 20):
        found = _NEXT_CLASS_OR_ID.search(source, engine.end())
        if found and found["constant"]:
            found = re.search(f"^{found['constant']}{_ASSIGNED}", source, re.MULTILINE)
        if found and found["text"]:
            yield Declaration(path, f"engine_{found['text']}")


def engines_below(context: Context, folder: str, description: str) -> Iterator[Declaration]:
    """`description` is what the add-on says of itself: its name, category and the like."""
    is_for_rendering = bool(_LIKELY_NAME.search(description))
    for path in islice(_likely_sources(context, folder, is_for_rendering), MAX_SOURCE_FILES):
        yield from engines_in(path, context.read(path) or "")


def _likely_sources(context: Context, folder: str, is_for_rendering: bool) -> Iterator[str]:
    """An add-on can have thousands of files, so those named for rendering come first."""
    host, errors = context.host, context.errors
    yield host.join(folder, "__init__.py")
    entries = errors.catch(host.list_dir, folder) or ()
    names = list(filter(_LIKELY_NAME.search, entries))
    yield from (host.join(folder, name) for name in names if name.endswith(".py"))
    for package in (host.join(folder, name) for name in names if "." not in name):
        inner = [
            name for name in errors.catch(host.list_dir, package) or () if name.endswith(".py")
        ]
        inner.sort(key=lambda name: name != "__init__.py" and "engine" not in name.lower())
        yield from (host.join(package, name) for name in inner)
    if is_for_rendering:
        others = (it for it in entries if it.endswith(".py") and it not in ("__init__.py", *names))
        yield from (host.join(folder, name) for name in others)
