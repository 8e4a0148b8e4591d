"""YAML and JSON text as one stream of tokens, so that nothing recurses before limits apply."""

import json
import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from sqi.documents.nodes import DocumentError
from sqi.documents.syntax_hints import double_quoted_hint

Kind = Literal["scalar", "alias", "sequence", "mapping", "end"]

_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_JSON_BRACKETS: dict[str, Kind] = {"[": "sequence", "{": "mapping", "]": "end", "}": "end"}


class Token(Struct, frozen=True):
    kind: Kind
    line: int
    text: str = ""
    quoted: bool = False
    anchor: str | None = None  # the name that it defines or, for an alias, uses


def is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_int=str), dict | list)
    except (ValueError, RecursionError):
        return False


def json_tokens(text: str, source: str) -> Iterator[Token]:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        typed = match[0]
        if typed == "\n":
            line += 1
        elif typed in _JSON_BRACKETS:
            yield Token(_JSON_BRACKETS[typed], line)
        elif typed[0] == '"':
            value = json.loads(typed)
            hint = double_quoted_hint(typed)
            if _SURROGATE.search(value):
                hint = "a \\u escape is half of a surrogate pair; write the whole character"
            if hint:
                raise DocumentError(f"{source}:{line}: {hint}")
            yield Token("scalar", line, value, quoted=True)
        else:
            yield Token("scalar", line, typed)
