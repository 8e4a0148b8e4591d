"""The patterns that decide a task's outcome from what it prints.

A template gives them in environment variables, which keeps it legal OpenJD.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import re2

from sqi.errors import InputError
from sqi.templates.parts import Part
from sqi.templates.scope import Scope

MAX_PATTERNS = 20  # of each kind, for one step
MAX_PATTERN_LENGTH = 500

FAIL_VARIABLE = "SQI_FAIL_ON"
RETRY_VARIABLE = "SQI_RETRY_ON"


@dataclass(frozen=True)
class LogPatterns:
    fail: tuple[str, ...] = ()
    retry: tuple[str, ...] = ()

    @classmethod
    def submitted(cls, fail_on: Iterable[str], retry_on: Iterable[str]) -> "LogPatterns":
        return cls(
            _extended((), fail_on, lambda message: InputError(f"fail_on: {message}")),
            _extended((), retry_on, lambda message: InputError(f"retry_on: {message}")),
        )

    def with_patterns_from(self, environments: Iterable[Part], scope: Scope) -> "LogPatterns":
        """Patterns accumulate, although a task sees only the innermost value of a variable."""
        found = {FAIL_VARIABLE: self.fail, RETRY_VARIABLE: self.retry}
        for environment in environments:
            variables = environment.optional("variables")
            for name, patterns in found.items():
                if part := variables and variables.optional(name):
                    lines = filter(str.strip, re.split(r"\r?\n", scope.resolve_lines(part)))
                    found[name] = _extended(patterns, lines, partial(scope.error, part))
        return LogPatterns(found[FAIL_VARIABLE], found[RETRY_VARIABLE])


def _extended(
    patterns: tuple[str, ...], more: Iterable[str], error: Callable[[str], InputError]
) -> tuple[str, ...]:
    for pattern in more:
        if pattern in patterns:
            continue
        if fault := _fault(pattern):
            raise error(f"the pattern {pattern[:80]!r} {fault}")
        patterns += (pattern,)
        if len(patterns) > MAX_PATTERNS:
            raise error(f"that makes more than {MAX_PATTERNS} patterns; join some with |")
    return patterns


def _fault(pattern: str) -> str:
    if len(pattern) > MAX_PATTERN_LENGTH:
        return f"has {len(pattern)} characters; keep to {MAX_PATTERN_LENGTH}"
    if re.search("[\r\n]", pattern):
        return "has a line break, but lines are searched one by one; give a pattern for each"
    if re.search("[\x00\ud800-\udfff]", pattern):
        return "has a NUL or a byte that is not UTF-8; write . in its place"
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        cause = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        return (
            f"is not valid RE2 ({cause[:120]}); put \\ before any of ()[]*+?. that is meant "
            "literally, and use no lookaround or backreference"
        )
    if compiled.search(""):
        return "matches even an empty line; make it require some text, as in 'Error: .*texture'"
    return ""
