"""Restates the library's errors with the line, the path and a fix."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sqi.documents import Scalar
from sqi.documents.values import is_blank
from sqi.errors import InputError
from sqi.model.parameter_errors import combined
from sqi.templates.library import EXTENSIONS, spec
from sqi.templates.parts import Part
from sqi.templates.tasks import TOO_MANY_TASKS
from sqi.templates.value_errors import error_in_use

MAX_PROBLEMS_SHOWN = 10
_MAX_PROBLEMS_READ = 500  # looking for a fix is slow
_MAX_CAUSE_LENGTH = 600
_QUOTED_EXPRESSION = re.compile(r"\n(.*)\n( *)[~^]+\s*$")
_LET_BINDING = re.compile(r"let binding '(\w+)': ")

_RANGE_FIX = (
    "write a range such as 1-100, 1-99:2 or 1,5,10-12, each part from low to high, "
    "and no part starting before the one below it has ended"
)
_FIXES_BY_CAUSE = {
    "Unsupported extension": f"use any of {', '.join(EXTENSIONS)}",
    r"(?i)requires the \w+ extension|extension .*(not|must)": "add it to 'extensions'",
    r"does not exist at this location$": "define it, or correct the name",
    "Braces mismatch": "close each {{ with }}",
    "form a cycle|upon itself": "remove a dependency",
    "(?i)duplicate|unique": "keep one, or rename the other",
}


@contextmanager
def translating_errors(root: Part, values: Mapping[str, str]) -> Iterator[None]:
    """Turn whatever the library raises about this template into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    # Odd shapes make its validators raise TypeError, KeyError, AttributeError and more.
    except Exception as error:
        # Its own message is flattened from pydantic's, which still has the locations.
        details = error.__context__
        if isinstance(details, ValidationError):
            raise _combine(root, details.errors(), values) from error
        if isinstance(error, ValueError):
            part = root.child("name") if "job's name" in str(error) else None
            raise error_in_use(part or root, values, _with_fix(_cause(str(error)))) from error
        raise root.error(
            f"the template does not have OpenJD's structure ({type(error).__name__}: "
            f"{_cause(str(error))}); check its indentation, and which parts are lists"
        ) from error


def _combine(root: Part, problems: list[ErrorDetails], values: Mapping[str, str]) -> InputError:
    # A faulty parameter is also reported wherever it is used.
    problems = [one for one in problems if one["loc"][:1] == ("parameterDefinitions",)] or problems
    # A value that fits no member of a union is reported once for each member.
    by_place: dict[tuple[str, str], tuple[int, InputError]] = {}
    for problem in problems[:_MAX_PROBLEMS_READ]:
        in_cycle = "dependencies form a cycle" in problem["msg"]
        part = _locate(root, ("steps",) if in_cycle else problem["loc"])
        missing = str(problem["loc"][-1]) if problem["type"] == "missing" else ""
        if (part.path, missing) not in by_place:
            by_place[part.path, missing] = part.anchor.line, _restate(part, problem, values)
    paths = [path for path, _ in by_place]
    found = [
        entry
        for (path, missing), entry in by_place.items()
        if missing or not _is_union_mismatch(path, paths)
    ]
    errors = [error for _, error in sorted(found, key=lambda entry: entry[0])]
    if len(errors) == 1:
        return errors[0]
    at_least = "at least " if len(problems) > _MAX_PROBLEMS_READ else ""
    rest = len(errors) - MAX_PROBLEMS_SHOWN
    return combined(errors[:MAX_PROBLEMS_SHOWN], f"and {at_least}{rest} more" if rest > 0 else "")


def _restate(part: Part, problem: ErrorDetails, values: Mapping[str, str]) -> InputError:
    advice = _describe(part, problem)
    # The library reports a `let` binding that fails at its step.
    if (named := _LET_BINDING.match(advice)) and part.child("let"):
        for binding in part.items_of("let"):
            if binding.text().partition("=")[0].strip() == named[1]:
                return error_in_use(binding, values, advice[named.end() :])
    return error_in_use(part, values, advice)


def _is_union_mismatch(path: str, paths: list[str]) -> bool:
    """A list with a bad item is also reported for not being a range expression."""
    return path.endswith(".range") and any(other.startswith(f"{path}[") for other in paths)


def _locate(root: Part, location: tuple[str | int, ...]) -> Part:
    part = root
    for key in location:
        # Keys that the document lacks are missing entries, or the names of union members.
        part = part.child(key) or part
    return part


def _describe(part: Part, problem: ErrorDetails) -> str:
    kind, key = problem["type"], str(problem["loc"][-1]) if problem["loc"] else ""
    if kind == "missing":
        return f"'{key}' is missing; add it"
    if kind == "extra_forbidden":
        close = get_close_matches(key, _known_keys(), n=1)
        if close and close != [key]:
            return f"unknown key; did you mean '{close[0]}'?"
        return "unknown key here; remove it, or check its indentation"
    if kind == "union_tag_not_found":
        return "'type' is missing; add it"
    if kind == "union_tag_invalid":
        expected = re.findall(r"'([^']+)'", problem["ctx"]["expected_tags"])
        return f"'{problem['ctx']['tag']}' is not a type here; use one of {', '.join(expected)}"
    cause = _cause(problem["msg"].removeprefix("Value error, "))
    if kind == "string_type" or cause == "String required":
        if is_blank(part.node):
            return "the value is missing; write some text"
        if isinstance(part.node, Scalar):
            return f'expected text; put it in quotes: "{part.node.text}"'
        return "expected text; put it in quotes if it starts with [ or {, or contains ': '"
    if "as a format string" in cause and isinstance(part.node, Scalar) and "{{" not in part.text():
        return f"{part.text()!r} is not a whole number; write digits only, with no unit"
    if re.search("match (the required )?pattern", cause):
        if "u001F" in cause:
            return "this text is empty or has a line break or control character; correct it"
        if part.path.endswith(".name"):
            return "use letters, digits and _ in this name, and do not start with a digit"
    if part.path.endswith(".range") and isinstance(part.node, Scalar):
        if not isinstance(part.node.value, str):
            return f'expected a list or a range; put it in quotes: "{part.node.text}"'
        if "too large to convert" in cause:
            return TOO_MANY_TASKS
        if re.search(r"Range|Token|Unexpected|Empty expression", cause):
            return f"'{part.node.text}' does not give a valid range; {_RANGE_FIX}"
    return _with_fix(cause)


def _with_fix(cause: str) -> str:
    fixes = (fix for pattern, fix in _FIXES_BY_CAUSE.items() if re.search(pattern, cause))
    return f"{cause}; {fix}" if (fix := next(fixes, None)) else cause


def _cause(message: str) -> str:
    """One line, without the carets that point into a quoted expression."""
    if quoted := _QUOTED_EXPRESSION.search(message):
        # The template's author has put the cause into words already.
        is_explained = quoted[1][len(quoted[2]) :].startswith("fail(")
        message = message[: quoted.start()] if is_explained else message
    lines = (line.strip() for line in message.splitlines() if line.strip(" \t~^"))
    return " ".join(lines)[:_MAX_CAUSE_LENGTH].rstrip(". ")


@cache
def _known_keys() -> frozenset[str]:
    exported = (getattr(spec, name) for name in spec.__all__)
    models = (item for item in exported if isinstance(item, type) and issubclass(item, BaseModel))
    return frozenset(key for item in models for key in item.model_fields)
