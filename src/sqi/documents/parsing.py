"""Tokens to nodes, within limits."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sqi.documents.nodes import DocumentError, Mapping, Node, Scalar, Sequence
from sqi.documents.text import normalise_text, read_text
from sqi.documents.tokens import Token, is_json, json_tokens

MAX_DEPTH = 64
MAX_WRITTEN_VALUES = 100_000  # keys, lists and mappings count too
# What aliases may add to a document. Long text counts as one value per CHARACTERS_PER_VALUE.
MAX_ALIASED_VALUES = 250_000
CHARACTERS_PER_VALUE = 64


def read_document(path: Path) -> Node:
    return parse_document(read_text(path), str(path))


def parse_document(text: str, source: str) -> Node:
    """One YAML or JSON document. An empty one is a scalar whose value is None."""
    tokens = _read_tokens(normalise_text(text), source)
    builder = _Builder(tokens, source)
    document: Node | None = None
    for token in tokens:
        node = builder.build(token, depth=0).node
        if isinstance(node, Scalar) and not node.text and not node.quoted:
            continue  # a stray `---`
        if document is not None:
            raise node.error("a second document starts here; remove the '---' or split the file")
        document = node
    return document or Scalar(source, 1, "")


def _read_tokens(text: str, source: str) -> Iterator[Token]:
    # Some JSON is not YAML 1.1: surrogate pairs, long keys, control characters.
    if is_json(text):
        return json_tokens(text, source)
    from sqi.documents.yaml_tokens import yaml_tokens

    return yaml_tokens(text, source)


class _Built(Struct, frozen=True):
    node: Node
    size: int  # in values, with aliases expanded
    height: int


class _Builder:
    def __init__(self, tokens: Iterator[Token], source: str) -> None:
        self._tokens = tokens
        self._source = source
        self._anchors: dict[str | None, _Built] = {}
        self._aliased_values = 0
        self._written_values = 0

    def build(self, token: Token, depth: int) -> _Built:
        self._written_values += 1
        if self._written_values > MAX_WRITTEN_VALUES:
            raise self._error(
                token, f"the file has more than {MAX_WRITTEN_VALUES:,} keys and values; split it"
            )
        if token.kind == "alias":
            built = self._follow_alias(token)
            self._check_depth(token, depth + built.height)
            return built
        if token.kind == "scalar":
            scalar = Scalar(self._source, token.line, token.text, token.quoted)
            built = _Built(scalar, 1 + len(token.text) // CHARACTERS_PER_VALUE, 0)
        else:
            built = self._build_collection(token, depth + 1)
        if token.anchor:
            self._anchors[token.anchor] = built
        return built

    def _build_collection(self, opening: Token, depth: int) -> _Built:
        self._check_depth(opening, depth)
        nodes: list[Node] = []
        size, height = 1, 0
        while (token := next(self._tokens)).kind != "end":
            child = self.build(token, depth)
            nodes.append(child.node)
            size += child.size
            height = max(height, child.height)
        if opening.kind == "sequence":
            return _Built(Sequence(self._source, opening.line, nodes), size, height + 1)
        return _Built(_pair_up(self._source, opening.line, nodes), size, height + 1)

    def _follow_alias(self, token: Token) -> _Built:
        built = self._anchors.get(token.anchor)
        if built is None:
            raise self._error(
                token,
                "this alias names no finished anchor above it; "
                "define one with '&', or quote a value that starts with '*'",
            )
        self._aliased_values += built.size
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise self._error(
                token, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values; use fewer"
            )
        return built

    def _check_depth(self, token: Token, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(token, f"nested more than {MAX_DEPTH} levels deep; flatten it")

    def _error(self, token: Token, message: str) -> DocumentError:
        return DocumentError(f"{self._source}:{token.line}: {message}")


def _pair_up(source: str, line: int, nodes: list[Node]) -> Mapping:
    mapping = Mapping(source, line, {}, {})
    merged: list[Node] = []
    for key, value in zip(nodes[::2], nodes[1::2], strict=True):
        if not isinstance(key, Scalar):
            raise key.error("a key must be text; quote a value that starts with '{{' or '['")
        if key.text == "<<" and not key.quoted:
            merged += value.items if isinstance(value, Sequence) else [value]
        elif key.text in mapping.keys:
            first_line = mapping.keys[key.text].line
            raise key.error(
                f"key {key.text!r} is repeated (first on line {first_line}); "
                "remove one, or join the two"
            )
        else:
            mapping.entries[key.text] = value
            mapping.keys[key.text] = key
    for other in merged:
        if not isinstance(other, Mapping):
            raise other.error("'<<' merges mappings only; write '<<: *anchor'")
        for name, value in other.entries.items():
            mapping.entries.setdefault(name, value)
            mapping.keys.setdefault(name, other.keys[name])
    return mapping
