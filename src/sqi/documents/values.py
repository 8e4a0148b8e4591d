"""Readers that turn a node into one kind of value. `what` names the value in errors."""

import math
import re
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path

from sqi.documents.nodes import Mapping, Node, Scalar, Sequence
from sqi.documents.parsing import parse_document

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(
    r"([0-9]{1,12}(?:\.[0-9]+|,[0-9]{1,2})?) *"  # 1,500 may be thousands
    r"(ms|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z]) *"
)
_MAYBE_MONTHS = re.compile(r"[0-9.]+ *M(?![A-Za-z])")
_LONGEST_DURATION = timedelta(days=36500)


def is_blank(node: Node) -> bool:
    """Whether a key was given no value, as when all below it is commented out."""
    return isinstance(node, Scalar) and node.value is None


def suggest(word: str, known: Collection[str]) -> str:
    """What to write in place of an unknown word."""
    import difflib

    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(known)}"


def as_structure(node: Node) -> Node:
    """The node itself or, for an environment variable, the YAML that it holds."""
    if isinstance(node, Scalar) and not node.line:
        return parse_document(node.text, node.source)
    return node


def as_mapping(node: Node, what: str, known: Collection[str] | None = None) -> Mapping:
    if is_blank(node):
        return Mapping(node.source, node.line, {}, {})
    if not isinstance(node, Mapping):
        keys = f", with keys from: {', '.join(known)}" if known else ""
        raise node.error(f"{what}: write 'key: value' lines here (a space follows ':'){keys}")
    for name, key in node.keys.items():
        if known is not None and name not in known:
            raise key.error(f"{what}: unknown key {name!r}; {suggest(name, known)}")
    return node


def as_list(node: Node, what: str) -> list[Node]:
    if is_blank(node):
        return []
    if not isinstance(node, Sequence):
        raise node.error(f"{what}: this must be a list; start each entry with '- '")
    return node.items


def as_items(node: Node, what: str) -> list[Node]:
    """The entries of a list, which may also be written as comma-separated text."""
    if isinstance(node, Scalar) and not is_blank(node):
        parts = (part.strip() for part in re.split(r"[,\n]", node.text))
        return [Scalar(node.source, node.line, part, quoted=True) for part in parts if part]
    return as_list(node, what)


def as_text(node: Node, what: str) -> str:
    if not isinstance(node, Scalar):
        raise node.error(f"{what}: this must be a single value; quote it if it holds ': ' or '['")
    if "\0" in node.text:
        raise node.error(f"{what}: the value holds a NUL character; remove it")
    return node.text


def as_texts(node: Node, what: str) -> tuple[str, ...]:
    return tuple(text for item in as_items(node, what) if (text := as_text(item, what).strip()))


def as_choice(node: Node, what: str, choices: Collection[str]) -> str:
    text = as_text(node, what).strip()
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise node.error(f"{what}: {text!r} is not valid; write one of: {', '.join(choices)}")


def as_boolean(node: Node, what: str) -> bool:
    text = as_text(node, what).strip()
    if text.lower() not in _BOOLEANS:
        raise node.error(f"{what}: {text!r} is not valid; write true or false")
    return _BOOLEANS[text.lower()]


def as_integer(node: Node, what: str) -> int:
    text = as_text(node, what).strip()
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise node.error(f"{what}: {text!r} is not a whole number; write digits only, such as 8")
    return int(text)


def as_number(node: Node, what: str) -> float:
    text = as_text(node, what).strip()
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise node.error(f"{what}: {text!r} is not a number; write one such as 2 or 0.5")


def as_path(node: Node, what: str) -> Path:
    text = as_text(node, what)
    if not text.strip():
        raise node.error(f"{what}: the path is empty; give one, or leave the setting out")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise node.error(f"{what}: {text!r} has no home folder; write the full path") from None


def seconds_in(text: str) -> float | None:
    """Of a duration such as `1h 30m`. None if the text is none."""
    bare = text.strip().strip("\"'")
    is_known = bare == "0" or re.fullmatch(f"(?:{_DURATION_PART.pattern})+", bare.lower())
    if not is_known or _MAYBE_MONTHS.match(bare):
        return None
    parts = _DURATION_PART.findall(bare.lower().replace(",", "."))
    return sum(float(n) * _UNIT_SECONDS[unit if unit == "ms" else unit[0]] for n, unit in parts)


def as_duration(node: Node, what: str) -> timedelta:
    text = as_text(node, what).strip()
    if (seconds := seconds_in(text)) is None:
        raise node.error(
            f"{what}: {text!r} is not a duration; write one such as 500ms, 90s, 5m, 2h or 30d"
        )
    if seconds > _LONGEST_DURATION.total_seconds():
        raise node.error(f"{what}: {text!r} is too long; write at most {_LONGEST_DURATION.days}d")
    return timedelta(seconds=seconds)
