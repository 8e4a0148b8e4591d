"""Everything that a worker needs to run tasks of one step, fixed at submission."""

from typing import Any

from msgspec import Struct


class Parameter(Struct, frozen=True):
    """An OpenJD parameter value. `type` is the library's ParameterValueType value.

    `value` is text, even for INT and FLOAT, except that BOOL is a bool and LIST[...] a list.
    """

    type: str
    value: Any


class TemplateText(Struct, frozen=True):
    template: str
    source: str = "environment"  # what messages call it


class Environment(Struct, frozen=True):
    definition: dict[str, Any]  # an OpenJD Environment, as plain data
    symbols: str  # the serialised symbol table to enter and exit it with
    extensions: tuple[str, ...] = ()


class StepPlan(Struct, frozen=True, kw_only=True):
    """Shorthands such as `bash:` are already expanded into `script`.

    `script` and each environment are read with their own `extensions`, even when there are none,
    and their own `symbols`: a step's `let` values exist nowhere else.
    """

    job_name: str
    step_name: str
    extensions: tuple[str, ...] = ()
    job_parameters: dict[str, Parameter] = {}
    environments: tuple[Environment, ...] = ()  # in order of entry: the job's, then the step's
    script: dict[str, Any]  # an OpenJD StepScript, as plain data
    symbols: str  # the step's serialised symbol table
    # RE2 patterns, searched in each line that a task prints.
    fail_patterns: tuple[str, ...] = ()  # a match fails the task even if it exits 0
    retry_patterns: tuple[str, ...] = ()  # a match makes a task that fails Outcome.DEFERRED
