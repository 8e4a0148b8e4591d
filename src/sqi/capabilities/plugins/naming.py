"""From what a file declares to the name and version in a plug-in's tags."""

import re
from collections.abc import Iterable, Iterator

from sqi.capabilities.globs import find
from sqi.capabilities.plugins.declarations import Context, Declaration
from sqi.capabilities.schema import KnownPlugin
from sqi.model.profile import Plugin
from sqi.model.versions import numeric_parts

MAX_NAME_CHARS = 64

_VERSION = re.compile(r"[vV]?([0-9]{1,18}(?:\.[0-9]{1,18}){0,5})(?![0-9])")


def tag_name(declared: str) -> str:
    """Empty if nothing of the name can stand in a tag."""
    name = re.sub(r"[^a-z0-9_]+", "_", declared.lower()).strip("_")[:MAX_NAME_CHARS]
    # Otherwise `maya-3delight` would count as version 3 of the application.
    return f"{name}_plugin" if numeric_parts(name) else name


def identify(context: Context, found: Declaration, known: Iterable[KnownPlugin]) -> Plugin | str:
    """The plug-in, or why it does not count for this install."""
    rule = next((it for it in known if it.matches.is_found_in(found.name)), None)
    if not (name := tag_name(rule.name if rule else found.name)):
        return "its name has no letter or digit for a tag; name it under plugins.known"
    clues = (found.name, found.folder, found.text)
    if rule and rule.built_for:
        release = next(filter(None, map(rule.built_for.capture, clues)), "")
        if release and not context.is_version("==", release):
            return f"it is built for version {release}"
    spellings = _versions(context, found, rule, clues) if rule else [found.version]
    version = next((it[1] for text in spellings if (it := _VERSION.match(text))), "")
    return Plugin(name, ".".join(version.split(".")[:2]), version, found.location)


def _versions(
    context: Context, found: Declaration, rule: KnownPlugin, clues: Iterable[str]
) -> Iterator[str]:
    """The most trustworthy first."""
    if rule.version_from and rule.version_file and found.folder:
        for path in find(context.host, rule.version_file, context.errors, found.folder):
            yield ".".join(rule.version_from.captures(context.read(path) or ""))
    if found.version != rule.ignore_version:
        yield found.version
    if rule.version_from:
        yield from (".".join(rule.version_from.captures(clue)) for clue in clues)
