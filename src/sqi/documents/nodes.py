"""The parts of a document."""

import re
from typing import Any, TypeAlias

from msgspec import Struct

from sqi.errors import InputError

ScalarValue: TypeAlias = str | int | float | bool | None

# YAML 1.2's core schema, in which `on`, `1:10` and dates are text.
_WORDS: dict[str, ScalarValue] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,300}")
_OCTAL_OR_HEX = re.compile(r"0o[0-7]{1,300}|0x[0-9a-fA-F]{1,300}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]++|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]++)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


class DocumentError(InputError):
    """A fault in a file or setting. The message starts with its place."""


class _Placed(Struct, frozen=True):
    source: str
    line: int  # from 1; 0 for a source without lines, such as an environment variable

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    def error(self, message: str) -> DocumentError:
        return DocumentError(f"{self.place}: {message}")


class Scalar(_Placed, frozen=True):
    text: str  # as typed, so 22.10 is not 22.1
    quoted: bool = False  # text, whatever it looks like

    @property
    def value(self) -> ScalarValue:
        text = self.text
        if self.quoted:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if _DECIMAL.fullmatch(text):
            return int(text)
        if _OCTAL_OR_HEX.fullmatch(text):
            return int(text, 0)
        if _FLOAT.fullmatch(text):
            return float(text)
        if _NOT_FINITE.fullmatch(text):
            return float(text.replace(".", ""))
        return text

    def plain(self) -> Any:
        return self.value


class Sequence(_Placed, frozen=True):
    items: "list[Node]"

    def plain(self) -> Any:
        return [item.plain() for item in self.items]


class Mapping(_Placed, frozen=True):
    entries: "dict[str, Node]"
    keys: dict[str, Scalar]  # where each key stands, which may be above its value

    def plain(self) -> Any:
        return {key: node.plain() for key, node in self.entries.items()}


Node: TypeAlias = Scalar | Sequence | Mapping
