"""A step's or an environment's script, and the commands that its actions come to."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from openjd.expr import ExprValue

from sqi.worker.execution.runner.scripts.expressions import (
    Expression,
    FormatString,
    Scope,
    Value,
    optional_value,
)
from sqi.worker.execution.runner.scripts.files import EmbeddedFile
from sqi.worker.execution.runner.scripts.symbols import Symbols

# From the OpenJD specification.
_NOTIFY, _TERMINATE = "NOTIFY_THEN_TERMINATE", "TERMINATE"
_TASK_GRACE_S, _ENVIRONMENT_GRACE_S, _LONGEST_GRACE_S = 120, 30, 600
_LONGEST_TIMEOUT_S = 2**63 - 1
_WHOLE_NUMBER = re.compile(r"\+?0*([0-9]{1,19})")


class Command(NamedTuple):
    arguments: list[str]  # the program comes first
    timeout_s: int | None
    cancel_mode: str | None
    grace_s: int | None  # None unless it gets a notice

    def as_wrapped(self, variables: Mapping[str, str]) -> dict[str, Value]:
        """What a wrap hook is told of the action that it replaces."""
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return {
            "WrappedAction.Command": self.arguments[0],
            "WrappedAction.Args": ExprValue(self.arguments[1:], type="list[string]"),
            "WrappedAction.Environment": ExprValue(assignments, type="list[string]"),
            "WrappedAction.Timeout": optional_value(self.timeout_s),
            "WrappedAction.Cancelation.Mode": optional_value(self.cancel_mode),
            "WrappedAction.Cancelation.NotifyPeriodInSeconds": optional_value(self.grace_s),
        }


class Script:
    def __init__(
        self, definition: Mapping[str, Any], symbols: Symbols, folder: str, owner: str
    ) -> None:
        self.symbols = symbols
        self.actions = {
            name: _Action(action, _TASK_GRACE_S if name == "onRun" else _ENVIRONMENT_GRACE_S)
            for name, action in definition.get("actions", {}).items()
            if action
        }
        self._files = [
            EmbeddedFile(file, folder, f"{owner}-{index}")
            for index, file in enumerate(definition.get("embeddedFiles") or ())
        ]
        prefix = "Task" if "onRun" in self.actions else "Env"
        self._file_symbols = {
            f"{prefix}.File.{file.name}": symbols.path(file.path) for file in self._files
        }
        bindings = (binding.partition("=") for binding in definition.get("let") or ())
        self._bindings = [(name.strip(), Expression(source)) for name, _, source in bindings]

    def prepare(self, action: str, more: Mapping[str, Value]) -> Command:
        """Write the embedded files, and resolve the action. Raises ValueError and OSError."""
        scope = self.symbols.scope.extended({**self._file_symbols, **more})
        for name, expression in self._bindings:
            try:
                scope.symbols[name] = expression.evaluate(scope)
            except ValueError as error:
                raise ValueError(f"let {name}: {error}") from None
        for file in self._files:
            file.write(scope)
        return self.actions[action].resolve(scope)


class _Action:
    def __init__(self, definition: Mapping[str, Any], default_grace_s: int) -> None:
        cancelation = definition.get("cancelation") or {}
        self._program = FormatString(definition["command"])
        self._arguments = [FormatString(argument) for argument in definition.get("args") or ()]
        self._timeout = _optional(definition.get("timeout"))
        self._mode = _optional(cancelation.get("mode"))
        self._grace = _optional(cancelation.get("notifyPeriodInSeconds"))
        self._default_grace_s = default_grace_s

    def resolve(self, scope: Scope) -> Command:
        arguments = [self._program.text(scope)]
        for argument in self._arguments:
            arguments += argument.arguments(scope)
        timeout_s = _seconds(self._timeout, scope, "timeout", _LONGEST_TIMEOUT_S)
        mode = self._mode.optional_text(scope) if self._mode else None
        if mode is None:
            return Command(arguments, timeout_s, None, None)
        grace_s = _seconds(self._grace, scope, "notifyPeriodInSeconds", _LONGEST_GRACE_S)
        if mode == _NOTIFY:
            return Command(arguments, timeout_s, mode, grace_s or self._default_grace_s)
        if mode != _TERMINATE:
            raise ValueError(f"cancelation mode is {mode!r}; give {_TERMINATE}, {_NOTIFY} or null")
        if grace_s is not None:
            raise ValueError(f"cancelation mode is {mode}, so notifyPeriodInSeconds must be null")
        return Command(arguments, timeout_s, mode, None)


def _optional(value: object) -> FormatString | None:
    return None if value is None else FormatString(str(value))


def _seconds(field: FormatString | None, scope: Scope, name: str, highest: int) -> int | None:
    if field is None or (text := field.optional_text(scope)) is None:
        return None
    number = _WHOLE_NUMBER.fullmatch(text.strip())
    if not number or not 1 <= int(number[1]) <= highest:
        raise ValueError(f"{name} is {text!r}; give a whole number of seconds, 1 to {highest}")
    return int(number[1])
