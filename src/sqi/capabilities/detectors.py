"""The detector schema. Built-in and custom detectors go through the same validation."""

from functools import cache
from pathlib import Path

from msgspec import Struct

from sqi.capabilities.globs import check_pattern
from sqi.capabilities.host import SYSTEMS
from sqi.capabilities.regexes import Regex
from sqi.documents import Mapping, Node, Sequence, read_document
from sqi.documents.values import as_list, as_mapping, as_structure, as_text, is_blank

CHECK_KINDS = ("exe", "path_glob", "env", "registry")
BUILTINS_DIR = Path(__file__).parent / "builtins"


class Check(Struct, frozen=True):
    kind: str  # one of CHECK_KINDS
    target: str  # the program, pattern, variable or key
    matches: Regex | None = None  # for env
    system: str = ""  # empty for every system


class Detector(Struct, frozen=True):
    tag: str
    checks: tuple[Check, ...]
    version_from: Regex | None = None


@cache
def builtin_detectors() -> tuple[Detector, ...]:
    paths = sorted(BUILTINS_DIR.glob("*.yaml"))
    return tuple(parse_detector(read_document(path), "built-in detector") for path in paths)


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
    detector = as_mapping(node, what, ("tag", "checks", "version"))
    if not tag:
        raise node.error(f"{what}: the detector has no tag; add one, such as 'tag: mytool'")
    checks = detector.entries.get("checks")
    items = as_list(checks, f"{what}, checks") if checks else []
    if not items:
        raise detector.keys.get("checks", node).error(
            f"{what}: it has no checks; list at least one under 'checks:', such as '- exe: {tag}'"
        )
    return Detector(
        tag,
        tuple(_parse_check(item, f"{what}, check {n}") for n, item in enumerate(items, start=1)),
        _parse_version(detector.entries.get("version"), what),
    )


def _parse_check(node: Node, what: str) -> Check:
    check = as_mapping(node, what, (*CHECK_KINDS, "os"))
    kinds = [key for key in check.entries if key in CHECK_KINDS]
    if len(kinds) != 1:
        choices = f"exactly one of {', '.join(CHECK_KINDS)}"
        if not kinds:
            raise node.error(f"{what}: it has nothing to look for; write {choices}")
        raise check.keys[kinds[1]].error(
            f"{what}: it sets {' and '.join(kinds)}, but a check takes {choices}; "
            "start each with its own '- '"
        )
    (kind,) = kinds
    value = check.entries[kind]
    matches = None
    if kind == "env" and isinstance(value, Mapping):
        as_mapping(value, f"{what}, env", ("name", "matches"))
        target = _optional_text(value, "name", f"{what}, env")
        matches = _optional_regex(value, "matches", f"{what}, env.matches")
    else:
        target = _optional_text(check, kind, what)
    if not target:
        wanted = "the variable's name" if kind == "env" else "what to look for"
        raise value.error(f"{what}: {kind} names nothing; write {wanted}")
    if kind == "path_glob":
        try:
            check_pattern(target)
        except ValueError as error:
            raise value.error(f"{what}: path_glob '{target}' is malformed: {error}") from None
    return Check(kind, target, matches, _parse_system(check, what))


def _parse_system(check: Mapping, what: str) -> str:
    typed = _optional_text(check, "os", what)
    if typed and typed.lower() not in SYSTEMS:
        raise check.entries["os"].error(
            f"{what}: os {typed!r} is not valid; write linux, darwin (for macOS) or windows"
        )
    return typed.lower()


def _parse_version(node: Node | None, what: str) -> Regex | None:
    if node is None:
        return None
    version = as_mapping(node, f"{what}, version", ("from",))
    return _optional_regex(version, "from", f"{what}, version.from")


def _optional_text(mapping: Mapping, key: str, what: str) -> str:
    node = mapping.entries.get(key)
    return "" if node is None or is_blank(node) else as_text(node, f"{what}, {key}").strip()


def _optional_regex(mapping: Mapping, key: str, what: str) -> Regex | None:
    node = mapping.entries.get(key)
    if node is None or is_blank(node):
        return None
    pattern = as_text(node, what)
    if "\b" in pattern:
        raise node.error(f"{what}: in double quotes \\b is a backspace; use single quotes")
    try:
        return Regex(pattern)
    except ValueError as error:
        raise node.error(
            f"{what}: '{pattern}' is not a valid regex ({error}); write RE2 syntax, "
            "without look-around or back-references, such as 'tool(?P<v>[0-9.]+)'"
        ) from None
