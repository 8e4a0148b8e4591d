"""The parts of a template, each of which can say where it is."""

from collections.abc import Collection
from dataclasses import dataclass

from sqi.documents import DocumentError, Mapping, Node, Sequence, parse_document
from sqi.documents.values import as_list, as_mapping, as_text, is_blank


@dataclass(frozen=True)
class Part:
    node: Node
    anchor: Node  # where faults are reported: its key, which may stand above its value
    path: str = ""  # such as steps[0].script

    def error(self, message: str) -> DocumentError:
        return self.anchor.error(f"{self.path}: {message}" if self.path else message)

    def child(self, key: str | int) -> "Part | None":
        """The entry or item, if this part has one by that key."""
        node = self.node
        if isinstance(node, Mapping) and isinstance(key, str) and key in node.entries:
            path = f"{self.path}.{key}" if self.path else key
            return Part(node.entries[key], node.keys[key], path)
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

    def text(self) -> str:
        """A single value, as it was typed."""
        return as_text(self.node, self.path)

    def _item(self, index: int, node: Node) -> "Part":
        return Part(node, node, f"{self.path}[{index}]")


def parse_template(text: str, source: str) -> Part:
    root = parse_document(text, source)
    if not isinstance(root, Mapping):
        raise root.error(
            "this is not an OpenJD template; start it with "
            "'specificationVersion: jobtemplate-2023-09', then give 'name' and 'steps'"
        )
    return Part(root, root)
