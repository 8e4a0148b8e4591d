"""The folders that one search looks in, for one install."""

import re
from collections.abc import Iterator

from sqi.capabilities.globs import find
from sqi.capabilities.plugins.declarations import Context
from sqi.capabilities.schema import PluginSearch

_LEADING_VARIABLE = re.compile(r"\$(\w+)[/\\]?(.*)", re.DOTALL)


def search_folders(context: Context, search: PluginSearch) -> Iterator[tuple[str, list[str]]]:
    """Each pattern as it applies to this install, with the folders that it matches."""
    host, version = context.host, context.install.version
    for alternatives in search.folders:
        pattern = next((it for it in alternatives if _is_usable(context, it)), None)
        if pattern is None or ("{version}" in pattern and not version):
            continue
        pattern = pattern.replace("{version}", version)
        rest, bases = _starts(context, search, pattern)
        found = (path for base in bases for path in find(host, rest, context.errors, base))
        yield pattern, [host.paths.normpath(path) for path in found]


def _is_usable(context: Context, pattern: str) -> bool:
    if variable := _LEADING_VARIABLE.fullmatch(pattern):
        return bool(context.host.getenv(variable[1]))
    return not pattern.startswith("~") or bool(context.host.home())


def _starts(context: Context, search: PluginSearch, pattern: str) -> tuple[str, list[str]]:
    """What is left of the pattern, and the folders that it starts at."""
    host, install = context.host, context.install
    if variable := _LEADING_VARIABLE.fullmatch(pattern):
        value = host.getenv(variable[1]) or ""
        if search.version_marker:
            value = value.replace(search.version_marker, install.version)
        entries = value.split(";" if host.is_windows else ":")
        return variable[2], [entry for entry in entries if host.is_absolute(entry)]
    if pattern.startswith("~") or host.is_absolute(pattern):
        return pattern, [""]
    if not install.real_path:
        return pattern, []
    is_folder = context.errors.catch(host.is_folder, install.real_path)
    return pattern, [install.real_path if is_folder else host.paths.dirname(install.real_path)]
