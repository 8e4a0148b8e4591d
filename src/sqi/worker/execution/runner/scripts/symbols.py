"""The values that a script can name."""

import os
from collections.abc import Collection, Mapping
from functools import cached_property

from openjd.expr import ExprValue, PathFormat, SerializedSymbolTable

from sqi.model.plan import Parameter, StepPlan
from sqi.worker.execution.runner.scripts.chunks import Chunk
from sqi.worker.execution.runner.scripts.expressions import Scope, Value
from sqi.worker.execution.runner.scripts.path_mapping import PathMapping

_PATH_FORMAT = PathFormat.WINDOWS if os.name == "nt" else PathFormat.POSIX


class Symbols:
    """For one script. Without EXPR nothing has a type, and a value stays as it was written."""

    def __init__(
        self,
        plan: StepPlan,
        serialised: str,
        extensions: Collection[str],
        mapping: PathMapping,
        session_paths: Mapping[str, str],
    ) -> None:
        self._plan = plan
        self._serialised = serialised
        self._is_typed = "EXPR" in extensions
        self._mapping = mapping
        self._session_paths = session_paths

    @cached_property
    def scope(self) -> Scope:
        """What is the same for every action. Raises ValueError."""
        symbols: dict[str, Value] = {
            "Job.Name": self._plan.job_name,
            "Step.Name": self._plan.step_name,
        }
        if self._serialised:
            stored = SerializedSymbolTable.from_json_str(self._serialised)
            table = stored.to_symtab(path_format=_PATH_FORMAT)
            symbols |= {name: table[name] for name in table.symbols}
        symbols |= {name: self.path(path) for name, path in self._session_paths.items()}
        symbols["Session.HasPathMappingRules"] = ExprValue(bool(self._mapping.rules))
        return Scope(symbols | self.parameters(self._plan.job_parameters), self._mapping.profile)

    def path(self, path: str) -> Value:
        return ExprValue(path, type="path") if self._is_typed else path

    def parameters(self, parameters: Mapping[str, Parameter], prefix: str = "") -> dict[str, Value]:
        symbols = {}
        for name, parameter in parameters.items():
            try:
                mapped, raw = self._values(parameter)
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(f"parameter {name} is no {parameter.type}: {error}") from None
            symbols[f"{prefix}Param.{name}"], symbols[f"{prefix}RawParam.{name}"] = mapped, raw
        return symbols

    def _values(self, parameter: Parameter) -> tuple[Value, Value]:
        kind, given = parameter.type, parameter.value
        if kind == "PATH":
            return self.path(self._mapping.apply(given)), given
        if kind == "LIST[PATH]":
            mapped = [self._mapping.apply(path) for path in given]
            return ExprValue(mapped, type="list[path]"), ExprValue(given, type="list[string]")
        value: Value
        if isinstance(given, str) and (kind == "STRING" or not self._is_typed):
            value = given
        elif kind == "CHUNK[INT]":
            value = Chunk(given)
        else:
            value = ExprValue(given, type=kind.lower())
        return value, value
