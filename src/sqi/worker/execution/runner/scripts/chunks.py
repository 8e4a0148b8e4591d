"""A CHUNK[INT] value in expressions.

It is a range_expr, but as text it keeps its own form, such as 7-7, which `openjd.expr` would write
as 7. So wherever an expression writes a chunk as text, it is given the text instead.
"""

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from openjd.expr import ExprValue

TEXT_PREFIX = "ChunkText."  # no template can define it, since `let` names start in lower case


class Chunk(NamedTuple):
    text: str

    def as_range(self) -> ExprValue:
        return ExprValue(self.text, type="range_expr")


def with_chunks_as_text(source: str, names: Collection[str]) -> str:
    """The expression, with TEXT_PREFIX before each of these names where it becomes text."""
    wrapped = f"({source}\n)".encode()  # so that it may span lines
    try:
        root = ast.parse(wrapped, mode="eval").body
    except (SyntaxError, RecursionError):  # the language allows more than Python, as in Param.if
        return source
    written = [*_results(root)]
    for node in ast.walk(root):
        for operand in _text_operands(node, names):
            written += _results(operand)
    places = {(it.lineno - 1, it.col_offset) for it in written if _is_one_of(it, names)}
    lines = wrapped.splitlines(keepends=True)
    for row, column in sorted(places, reverse=True):
        lines[row] = lines[row][:column] + TEXT_PREFIX.encode() + lines[row][column:]
    return b"".join(lines).decode() if places else source


def _text_operands(node: ast.AST, names: Collection[str]) -> list[ast.expr]:
    match node:
        case ast.Call(func=ast.Name(id=function), args=arguments) if _writes_text(function):
            return arguments
        case ast.Call(func=ast.Attribute(value=receiver, attr=function)) if _writes_text(function):
            return [receiver]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            # If the other side is a list, this fails, and the expression is taken as it was.
            are_ranges = _is_one_of(left, names) and _is_one_of(right, names)
            return [] if are_ranges else [left, right]
    return []


def _writes_text(function: str) -> bool:
    return function == "string" or function.startswith("repr_")


def _results(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.IfExp):
        yield from _results(node.body)
        yield from _results(node.orelse)
    else:
        yield node


def _is_one_of(node: ast.expr, names: Collection[str]) -> bool:
    suffix = ""
    while isinstance(node, ast.Attribute):
        suffix = f".{node.attr}{suffix}"
        node = node.value
    return isinstance(node, ast.Name) and node.id + suffix in names
