"""YAML text as tokens. A module of its own, since PyYAML is slow to load."""

import re
from collections.abc import Iterator

import yaml

from sqi.documents.nodes import DocumentError
from sqi.documents.syntax_hints import double_quoted_hint, explain_syntax_error, unquoted_hint
from sqi.documents.tokens import Token

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_CORE_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "seq", "map")
}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


def yaml_tokens(text: str, source: str) -> Iterator[Token]:
    if unprintable := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, unprintable.start()) + 1
        raise DocumentError(
            f"{source}:{line}: control character U+{ord(unprintable[0]):04X} is not text; "
            "remove it, and save the file as UTF-8"
        )
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            if token := _token_of(event, text, source):
                yield token
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None


def _token_of(event: yaml.Event, text: str, source: str) -> Token | None:
    start, end = event.start_mark, event.end_mark
    assert start is not None
    assert end is not None
    line = start.line + 1
    tag = getattr(event, "tag", None)
    if tag and tag not in _TEXT_TAGS and tag not in _CORE_TAGS:
        raise DocumentError(
            f"{source}:{line}: YAML tags are not supported; quote a value that starts with '!'"
        )
    if isinstance(event, yaml.ScalarEvent):
        hint = None
        if event.style == '"':
            hint = double_quoted_hint(text[text.index('"', start.index) : end.index])
        elif not event.style:
            hint = unquoted_hint(event.value)
        if hint:
            raise DocumentError(f"{source}:{line}: {hint}")
        quoted = tag in _TEXT_TAGS if tag else bool(event.style)
        return Token("scalar", line, event.value, quoted, event.anchor)
    if isinstance(event, yaml.AliasEvent):
        return Token("alias", line, anchor=event.anchor)
    if isinstance(event, yaml.SequenceStartEvent):
        return Token("sequence", line, anchor=event.anchor)
    if isinstance(event, yaml.MappingStartEvent):
        return Token("mapping", line, anchor=event.anchor)
    if isinstance(event, yaml.CollectionEndEvent):
        return Token("end", line)
    return None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> DocumentError:
    problem = error.problem or "it cannot be parsed"
    # The parser notices these only later, so the place to look is where they began.
    began_earlier = any(sign in problem for sign in ("end of stream", "expected ':'"))
    mark = (began_earlier and error.context_mark) or error.problem_mark
    lines = text.removesuffix("\n").split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    if "nesting depth" in problem:  # libyaml reads ahead, so its limit can come before ours
        return DocumentError(
            f"{source}:{index + 1}: nested more than the parser allows; flatten it"
        )
    if "flow" in (error.context or "") and error.context_mark:
        problem += f" for the bracket that opens on line {error.context_mark.line + 1}"
    return DocumentError(f"{source}:{index + 1}: {explain_syntax_error(problem, lines[index])}")
