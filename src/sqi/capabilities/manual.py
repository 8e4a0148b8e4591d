"""Tags that an operator writes: `key`, or `key=value`."""

from collections.abc import Iterable

from msgspec import Struct

from sqi.documents import Mapping, Node
from sqi.documents.values import as_items, as_text


class ManualTag(Struct, frozen=True):
    key: str
    value: str
    bare: bool  # written without '='


def parse_manual_tags(entries: Iterable[str]) -> list[ManualTag]:
    """Split each entry at its first '='. An entry without a key is skipped."""
    parts = (entry.partition("=") for entry in entries)
    return [
        ManualTag(key.strip(), value.strip(), bare=not equals)
        for key, equals, value in parts
        if key.strip()
    ]


def read_tag_entries(node: Node, setting: str) -> tuple[str, ...]:
    """The entries of a list, of comma-separated text, or of `key: value` pairs."""
    entries = []
    for item in [node] if isinstance(node, Mapping) else as_items(node, setting):
        if isinstance(item, Mapping):
            pairs = item.entries.items()
            entries += [(f"{key}={as_text(value, setting)}", value) for key, value in pairs]
        else:
            entries.append((as_text(item, setting).strip(), item))
    for entry, place in entries:
        key = entry.partition("=")[0]
        # What YAML makes of a list with a missing space or a stray indent.
        if key.startswith("-") or "," in key or " - " in entry:
            raise place.error(
                f"{setting}: {entry!r} reads as one tag; give each tag a line of its own that "
                "starts with '- ', all indented alike"
            )
    return tuple(entry for entry, _ in entries if entry)
