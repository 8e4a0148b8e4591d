"""Format strings, parsed once and then evaluated for each action by `openjd.expr`."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from openjd.expr import (
    ExpressionError,
    ExpressionTypeError,
    ExprProfile,
    ExprType,
    ExprValue,
    ParsedExpression,
    RangeExprError,
    TypeCode,
    parse_expression,
)

from sqi.worker.execution.runner.scripts.chunks import TEXT_PREFIX, Chunk, with_chunks_as_text

Value: TypeAlias = str | ExprValue | Chunk

_BRACES = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_NAME = re.compile(r"\w+(?:\s*\.\s*\w+)*")
_ERRORS = (ExpressionError, ExpressionTypeError, RangeExprError, TypeError, OverflowError)
_ARGUMENTS = ExprType("list[string]")
_NULL = ExprValue(None)


class Scope(NamedTuple):
    symbols: dict[str, Value]
    profile: ExprProfile  # holds the rules for apply_path_mapping()

    def extended(self, more: Mapping[str, Value]) -> "Scope":
        return Scope({**self.symbols, **more}, self.profile)


class Expression:
    def __init__(self, source: str) -> None:
        self._source = source.strip()
        self._name = "".join(source.split()) if _NAME.fullmatch(self._source) else ""
        self._rewritten: dict[tuple[str, ...], ParsedExpression] = {}

    def evaluate(self, scope: Scope, target: ExprType | None = None) -> Value:
        """Raises ValueError. `target` is for what has no type by itself, as ['-q', 5] has none."""
        if (value := scope.symbols.get(self._name)) is not None:
            return value
        errors = []
        try:
            for parsed, values in self._readings(scope.symbols):
                for each in (None, target) if target else (None,):
                    try:
                        return parsed.evaluate(
                            values=values, profile=scope.profile, target_type=each
                        )
                    except _ERRORS as error:
                        errors.append(error)
        except _ERRORS as error:
            errors.append(error)
        reason = str(errors[0]).partition("\n")[0]  # the rest repeats the expression
        raise ValueError(f"cannot evaluate {{{{ {self._source} }}}}: {reason}")

    @cached_property
    def _parsed(self) -> ParsedExpression:
        return parse_expression(self._source)

    @cached_property
    def _possible_names(self) -> set[str]:
        """Param.Scene.stem may be a symbol, or a property of one."""
        paths = [name.split(".") for name in self._parsed.accessed_symbols]
        return {".".join(path[: end + 1]) for path in paths for end in range(len(path))}

    def _readings(
        self, symbols: Mapping[str, Value]
    ) -> Iterator[tuple[ParsedExpression, Mapping[str, object]]]:
        """What to evaluate, with the symbols that it needs. The first that succeeds counts."""
        used = {name: symbols[name] for name in self._possible_names if name in symbols}
        chunks = {name: value for name, value in used.items() if isinstance(value, Chunk)}
        if not chunks:
            yield self._parsed, used
            return
        names = tuple(chunks)
        if names not in self._rewritten:
            self._rewritten[names] = parse_expression(with_chunks_as_text(self._source, names))
        ranges = used | {name: chunk.as_range() for name, chunk in chunks.items()}
        texts = {TEXT_PREFIX + name: chunk.text for name, chunk in chunks.items()}
        yield self._rewritten[names], ranges | texts
        yield self._parsed, ranges
        # Templates for openjd-sessions, where a chunk is a string, call such things as split().
        yield self._parsed, used | {name: chunk.text for name, chunk in chunks.items()}


class FormatString:
    def __init__(self, source: str) -> None:
        parts = _BRACES.split(source)
        self._start = parts[0]
        self._pairs = [
            (Expression(inner), after)
            for inner, after in zip(parts[1::2], parts[2::2], strict=True)
        ]
        # White space around a list or null is taken for layout, as YAML's block styles leave it.
        self._is_one_value = len(parts) == 3 and not (parts[0] + parts[2]).strip()

    def text(self, scope: Scope) -> str:
        if not self._pairs:
            return self._start
        rest = [_text_of(inner.evaluate(scope)) + after for inner, after in self._pairs]
        return self._start + "".join(rest)

    def arguments(self, scope: Scope) -> list[str]:
        """A list gives one for each item, and null gives none."""
        if not self._is_one_value:
            return [self.text(scope)]
        inner, after = self._pairs[0]
        value = inner.evaluate(scope, _ARGUMENTS)
        if isinstance(value, ExprValue):
            if value.is_null:
                return []
            if value.type.type_code == TypeCode.LIST:
                return [str(item) for item in value]
        return [self._start + _text_of(value) + after]

    def optional_text(self, scope: Scope) -> str | None:
        """None for null, which leaves the field out. A float with no fraction is written whole."""
        if not self._is_one_value:
            return self.text(scope)
        value = self._pairs[0][0].evaluate(scope)
        if isinstance(value, ExprValue):
            if value.is_null:
                return None
            if value.type.type_code == TypeCode.FLOAT and value.item().is_integer():
                return str(int(value.item()))
        return _text_of(value)


def optional_value(value: int | str | None) -> Value:
    return _NULL if value is None else ExprValue(value)


def _text_of(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Chunk):
        return value.text
    return "" if value.is_null else str(value)
