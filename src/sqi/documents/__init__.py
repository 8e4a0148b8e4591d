"""YAML and JSON as people save them, read into nodes that know their place."""

from sqi.documents.nodes import DocumentError, Mapping, Node, Scalar, Sequence
from sqi.documents.parsing import parse_document, read_document
from sqi.documents.text import decode_text, read_text

__all__ = [
    "DocumentError",
    "Mapping",
    "Node",
    "Scalar",
    "Sequence",
    "decode_text",
    "parse_document",
    "read_document",
    "read_text",
]
