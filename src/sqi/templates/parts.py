"""A template's nodes, each with its path and line for error messages."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from sqi.documents import DocumentError, Mapping, Node, Scalar, Sequence, parse_document
from sqi.documents.text import normalise_text
from sqi.documents.values import as_list, as_mapping, as_text, is_blank

JOB_VERSION = "jobtemplate-2023-09"
ENVIRONMENT_VERSION = "environment-2023-09"

QUOTE_THE_RANGE = (
    "YAML gives >, ! and the comma meanings of their own; "
    'put each whole version range in quotes, as in anyOf: [">=20.0,<21"]'
)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|\s#.*""")
_BARE_RANGE = re.compile(r"(?:^|[-\[,:])\s*(?:>=?|!=)\s*v?[0-9]")


@dataclass(frozen=True)
class Part:
    node: Node
    anchor: Node  # where faults are reported: its key, which may stand above its value
    path: str = ""  # such as steps[0].script
    lines: tuple[str, ...] = field(default=(), repr=False)  # of the whole template

    @property
    def typed_line(self) -> str:
        return "".join(self.lines[self.node.line - 1 : self.node.line])

    @property
    def is_unquoted(self) -> bool:
        return isinstance(self.node, Scalar) and not self.node.quoted

    def error(self, message: str) -> DocumentError:
        return self.anchor.error(f"{self.path}: {message}" if self.path else message)

    def child(self, key: str | int) -> "Part | None":
        """The entry or item, if this part has one by that key."""
        node = self.node
        if isinstance(node, Mapping) and isinstance(key, str) and key in node.entries:
            path = f"{self.path}.{key}" if self.path else key
            return Part(node.entries[key], node.keys[key], path, self.lines)
        if isinstance(node, Sequence) and isinstance(key, int) and key < len(node.items):
            return self._item(key, node.items[key])
        return None

    def optional(self, key: str) -> "Part | None":
        """The entry, unless it is absent or null."""
        part = self.child(key)
        return None if part is None or is_blank(part.node) else part

    def required(self, key: str) -> "Part":
        as_mapping(self.node, self.path)
        part = self.optional(key)
        if part is None:
            raise self.error(f"'{key}' is missing; add it")
        return part

    def allow_only(self, keys: Collection[str]) -> None:
        as_mapping(self.node, self.path, keys)

    def items(self) -> list["Part"]:
        return [self._item(*item) for item in enumerate(as_list(self.node, self.path))]

    def items_of(self, key: str) -> list["Part"]:
        """The items of an optional list."""
        listed = self.optional(key)
        return listed.items() if listed else []

    def text(self) -> str:
        """A single value, as it was typed."""
        return as_text(self.node, self.path)

    def _item(self, index: int, node: Node) -> "Part":
        return Part(node, node, f"{self.path}[{index}]", self.lines)


def parse_template(text: str, source: str) -> Part:
    lines = tuple(normalise_text(text).split("\n"))
    try:
        root = parse_document(text, source)
    except DocumentError as error:
        place = re.match(rf"{re.escape(source)}:([0-9]+): (?:not valid YAML|YAML tags)", str(error))
        line = "".join(lines[int(place[1]) - 1 : int(place[1])]) if place else ""
        if place and _BARE_RANGE.search(_QUOTED.sub("", line)):
            raise DocumentError(f"{source}:{place[1]}: {QUOTE_THE_RANGE}") from error
        raise
    if not isinstance(root, Mapping):
        raise root.error(
            "this is not an OpenJD template; start it with "
            "'specificationVersion: jobtemplate-2023-09', then give 'name' and 'steps'"
        )
    return Part(root, root, lines=lines)
