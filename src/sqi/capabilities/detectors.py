"""Reading detectors. Built-in and custom ones go through the same validation."""

import re

from msgspec.structs import replace

from sqi.capabilities.globs import check_pattern
from sqi.capabilities.host import SYSTEMS
from sqi.capabilities.regexes import Regex
from sqi.capabilities.schema import Check, Detector, KnownPlugin, PluginSearch
from sqi.documents import Mapping, Node, Sequence
from sqi.documents.values import (
    as_boolean,
    as_choice,
    as_list,
    as_mapping,
    as_structure,
    as_text,
    is_blank,
)

CHECK_KINDS = ("exe", "path_glob", "env", "registry")
PLUGIN_FORMATS = (
    "blender-addon",
    "blender-extension",
    "maya-module",
    "houdini-package",
    "file-name",
)
_PROGRAM_KEYS = ("program", "program_dir")
_GLOB_OPTIONS = {"type": "file", "under": "steam"}  # each with its only value


def parse_detectors(node: Node, setting: str) -> tuple[Detector, ...]:
    node = as_structure(node)
    if not isinstance(node, Sequence) and not is_blank(node):
        raise node.error(f"{setting}: write a list of detectors, each starting with '- tag: NAME'")
    return tuple(
        parse_detector(item, f"{setting}[{index}]")
        for index, item in enumerate(as_list(node, setting))
    )


def parse_detector(node: Node, label: str) -> Detector:
    """`label` names the detector in errors until its tag is known."""
    tag = _optional_text(node, "tag", label) if isinstance(node, Mapping) else ""
    what = f"detector {tag!r}" if tag else label
    detector = as_mapping(node, what, ("tag", "checks", "version", "plugins", *_PROGRAM_KEYS))
    if not tag:
        raise node.error(f"{what}: the detector has no tag; add one, such as 'tag: mytool'")
    checks = detector.entries.get("checks")
    items = as_list(checks, f"{what}, checks") if checks else []
    in_plugins = f"{what}, plugins"
    plugins = _section(detector, "plugins", in_plugins, ("search", "known"))
    searches = tuple(_parse_search(*it) for it in _numbered(plugins, "search", in_plugins))
    known = tuple(_parse_known(*it) for it in _numbered(plugins, "known", in_plugins))
    if not (items or searches or known):
        raise detector.keys.get("checks", node).error(
            f"{what}: it has no checks; list at least one under 'checks:', such as '- exe: {tag}'"
        )
    in_version = f"{what}, version"
    version = _section(detector, "version", in_version, ("from", "folders", "package", "bundle"))
    version_from = _optional_regex(version, "from", f"{in_version}.from")
    if version_from is None and version.entries.keys() - {"from"}:
        raise version.error(f"{in_version}: add 'from', the regex that picks the version out")
    defaults = Check(
        "",
        "",
        program=_optional_pattern(detector, "program", what),
        program_dir=_optional_pattern(detector, "program_dir", what),
        version_folders=_patterns(version, "folders", in_version),
    )
    bundle = version.entries.get("bundle")
    return Detector(
        tag,
        tuple(
            _parse_check(item, f"{what}, check {n}", defaults)
            for n, item in enumerate(items, start=1)
        ),
        version_from,
        _optional_text(version, "package", in_version),
        bundle is not None and as_boolean(bundle, f"{in_version}.bundle"),
        searches,
        known,
    )


def _numbered(parent: Mapping, key: str, what: str) -> list[tuple[Node, str]]:
    node = parent.entries.get(key)
    items = as_list(node, f"{what}.{key}") if node else []
    return [(item, f"{what}.{key} {n}") for n, item in enumerate(items, start=1)]


def _parse_search(node: Node, what: str) -> PluginSearch:
    keys = ("format", "folders", "os", "install", "files", "skip", "version_marker")
    search = as_mapping(node, what, keys)
    if "format" not in search.entries:
        raise node.error(f"{what}: it has no format; write one of {', '.join(PLUGIN_FORMATS)}")
    folders = tuple(_parse_folder(*it) for it in _numbered(search, "folders", what))
    if not folders:
        raise node.error(
            f"{what}: it has no folders; list at least one under 'folders:', "
            "such as '- /studio/plugins/{version}'"
        )
    return PluginSearch(
        as_choice(search.entries["format"], f"{what}, format", PLUGIN_FORMATS),
        folders,
        _parse_system(search, what),
        _optional_regex(search, "install", f"{what}, install"),
        _optional_pattern(search, "files", what),
        tuple(as_text(*it).lower() for it in _numbered(search, "skip", what)),
        _optional_text(search, "version_marker", what),
    )


def _parse_folder(node: Node, what: str) -> tuple[str, ...]:
    patterns = []
    for item in as_list(node, what) if isinstance(node, Sequence) else [node]:
        pattern = as_text(item, what).strip()
        if unknown := re.search(r"\{(?!version\})[^{}]*\}", pattern):
            raise item.error(
                f"{what}: {unknown[0]} is not known; write {{version}} for the install's version, "
                "or start with $NAME for a variable"
            )
        patterns.append(_check_pattern(item, pattern, f"{what}:"))
    if not patterns or not all(patterns):
        raise node.error(f"{what}: it names nothing; write a folder's path")
    return tuple(patterns)


def _parse_known(node: Node, what: str) -> KnownPlugin:
    keys = ("name", "matches", "version_file", "version_from", "ignore_version", "built_for")
    known = as_mapping(node, what, keys)
    name = _optional_text(known, "name", what).lower()
    if not re.fullmatch(r"[a-z0-9_]{1,64}", name):
        raise known.entries.get("name", node).error(
            f"{what}: name {name!r} is not valid; write 1 to 64 letters, digits or underscores"
        )
    version_from, built_for = (
        _optional_regex(known, key, f"{what}, {key}") for key in ("version_from", "built_for")
    )
    for key, regex in (("version_from", version_from), ("built_for", built_for)):
        if regex and not regex.has_group:
            raise known.entries[key].error(
                f"{what}: {key} has no group; put (...) around the version"
            )
    if "version_file" in known.entries and not version_from:
        raise node.error(f"{what}: add 'version_from', the regex that picks the version out")
    return KnownPlugin(
        name,
        _optional_regex(known, "matches", f"{what}, matches") or Regex(f"(?i)^{name}$"),
        _optional_pattern(known, "version_file", what),
        version_from,
        _optional_text(known, "ignore_version", what),
        built_for,
    )


def _parse_check(node: Node, what: str, defaults: Check) -> Check:
    known = (*CHECK_KINDS, "os", *_PROGRAM_KEYS, "version_folders", *_GLOB_OPTIONS)
    check = as_mapping(node, what, known)
    kind = _parse_kind(check, what)
    parsed = replace(
        defaults,
        kind=kind,
        system=_parse_system(check, what),
        program=_optional_pattern(check, "program", what) or defaults.program,
        program_dir=_optional_pattern(check, "program_dir", what) or defaults.program_dir,
        version_folders=_patterns(check, "version_folders", what) or defaults.version_folders,
        files_only=_has_glob_option(check, "type", what),
        under_steam=_has_glob_option(check, "under", what),
    )
    value = check.entries[kind]
    if kind == "env" and isinstance(value, Mapping):
        as_mapping(value, f"{what}, env", ("name", "matches"))
        parsed = replace(
            parsed,
            target=_optional_text(value, "name", f"{what}, env"),
            matches=_optional_regex(value, "matches", f"{what}, env.matches"),
        )
    elif kind == "registry" and isinstance(value, Mapping):
        parsed = _with_registry_options(parsed, value, f"{what}, registry")
    else:
        read = _optional_pattern if kind == "path_glob" else _optional_text
        parsed = replace(parsed, target=read(check, kind, what))
    if not parsed.target:
        wanted = "the variable's name" if kind == "env" else "what to look for"
        raise value.error(f"{what}: {kind} names nothing; write {wanted}")
    if kind == "registry":
        for name in f"{parsed.target}\\{parsed.recorded_in}".split("\\"):
            if "*" in name:
                _check_pattern(value, name, f"{what}: registry")
    return parsed


def _parse_kind(check: Mapping, what: str) -> str:
    kinds = [key for key in check.entries if key in CHECK_KINDS]
    choices = f"exactly one of {', '.join(CHECK_KINDS)}"
    if not kinds:
        raise check.error(f"{what}: it has nothing to look for; write {choices}")
    if len(kinds) > 1:
        raise check.keys[kinds[1]].error(
            f"{what}: it sets {' and '.join(kinds)}, but a check takes {choices}; "
            "start each with its own '- '"
        )
    return kinds[0]


def _with_registry_options(check: Check, options: Mapping, what: str) -> Check:
    as_mapping(options, what, ("key", "where", "folder", "file"))
    where = _section(options, "where", f"{what}.where")
    parsed = replace(
        check,
        target=_optional_text(options, "key", what),
        where=tuple(
            (name, _optional_regex(where, name, f"{what}.where") or Regex(""))
            for name in where.entries
        ),
        recorded_in=_optional_text(options, "folder", what),
        recorded_file=_optional_pattern(options, "file", what),
    )
    if parsed.recorded_file and not parsed.recorded_in:
        raise options.error(f"{what}: add 'folder', the value that says where 'file' is")
    return parsed


def _has_glob_option(check: Mapping, key: str, what: str) -> bool:
    if key not in check.entries:
        return False
    if "path_glob" not in check.entries:
        raise check.keys[key].error(f"{what}: {key} goes with path_glob only; remove it")
    return bool(as_choice(check.entries[key], f"{what}, {key}", [_GLOB_OPTIONS[key]]))


def _parse_system(check: Mapping, what: str) -> str:
    typed = _optional_text(check, "os", what)
    if typed and typed.lower() not in SYSTEMS:
        raise check.entries["os"].error(
            f"{what}: os {typed!r} is not valid; write linux, darwin (for macOS) or windows"
        )
    return typed.lower()


def _section(parent: Mapping, key: str, what: str, known: tuple[str, ...] | None = None) -> Mapping:
    nothing = Mapping(parent.source, parent.line, {}, {})
    return as_mapping(parent.entries.get(key, nothing), what, known)


def _optional_text(mapping: Mapping, key: str, what: str) -> str:
    node = mapping.entries.get(key)
    return "" if node is None or is_blank(node) else as_text(node, f"{what}, {key}").strip()


def _optional_pattern(mapping: Mapping, key: str, what: str) -> str:
    pattern = _optional_text(mapping, key, what)
    return pattern and _check_pattern(mapping.entries[key], pattern, f"{what}: {key}")


def _patterns(mapping: Mapping, key: str, what: str) -> tuple[str, ...]:
    node = mapping.entries.get(key)
    return tuple(
        _check_pattern(item, as_text(item, f"{what}, {key}"), f"{what}: {key}")
        for item in (as_list(node, f"{what}, {key}") if node else ())
    )


def _check_pattern(node: Node, pattern: str, what: str) -> str:
    try:
        check_pattern(pattern)
    except ValueError as error:
        raise node.error(f"{what} '{pattern}' is malformed: {error}") from None
    return pattern


def _optional_regex(mapping: Mapping, key: str, what: str) -> Regex | None:
    node = mapping.entries.get(key)
    if node is None or is_blank(node):
        return None
    regex = Regex(as_text(node, what))
    if "\b" in regex.pattern:
        raise node.error(f"{what}: in double quotes \\b is a backspace; use single quotes")
    try:
        regex.validate()
    except ValueError as error:
        raise node.error(
            f"{what}: '{regex.pattern}' is not a valid regex ({error}); write RE2 syntax, "
            "without look-around or back-references, such as 'tool(?P<v>[0-9.]+)'"
        ) from None
    return regex
