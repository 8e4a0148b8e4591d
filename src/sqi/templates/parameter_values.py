"""Checks the values given for a job's parameters, and fills in the defaults."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqi.documents.values import suggest
from sqi.errors import InputError
from sqi.model.list_parameters import list_example
from sqi.model.parameter_errors import combined
from sqi.templates.environments import EnvironmentFile
from sqi.templates.library import model, spec
from sqi.templates.parameters import definitions, value_text
from sqi.templates.parts import Part
from sqi.templates.value_errors import parameter_error

_TYPE_HINTS = {
    "INT": "a whole number",
    "FLOAT": "a number",
    "BOOL": "true or false",
    "PATH": "a path",
    "RANGE_EXPR": "a range such as 1-100, 1-99:2 or 1,5,10-12",
}
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class _UnusableError(ValueError):
    """A value that the template's definition allows, and the farm cannot use."""


@dataclass(frozen=True)
class Declaration:
    """One template's definition of a parameter. Several templates may define the same one."""

    part: Part
    # A template with this definition only, as not all library errors name the parameter.
    sole_template: spec.JobTemplate

    @property
    def has_default(self) -> bool:
        return self.part.optional("default") is not None

    def checked(self, name: str, text: str | None) -> model.ParameterValue:
        """The value for this text or, for None, the default."""
        try:
            value = _checked_value(self.sole_template, name, text)
            if text is not None:
                _check_limits_of_zero(self.part, value)
            return value
        except (ValueError, ArithmeticError, RecursionError) as error:
            advice = f"give {_wanted(self.part)}"
            # The library's causes only repeat the definition, in a programmer's words.
            if text is None or isinstance(error, _UnusableError):
                advice = f"{str(error).splitlines()[0][:300].rstrip('.')}; {advice}"
            if text is None:
                message = f"parameter {name} cannot be its default: {advice}"
                raise self.part.error(message) from error
            message = f"parameter {name} cannot be {repr(text)[:80]}: {advice}"
            raise parameter_error(self.part, message, {name: advice}) from error


def declarations(
    root: Part, template: spec.JobTemplate, environments: Sequence[EnvironmentFile]
) -> dict[str, list[Declaration]]:
    """By name, in OpenJD's order of merging: the environments', then the job's."""
    found: dict[str, list[Declaration]] = {}
    owners: list[tuple[Part, spec.JobTemplate | spec.EnvironmentTemplate]]
    owners = [*((file.root, file.template) for file in environments), (root, template)]
    for owner_root, owner in owners:
        declared = owner.parameterDefinitions or []
        for part, definition in zip(definitions(owner_root), declared, strict=True):
            update = {"parameterDefinitions": [definition], "extensions": owner.extensions}
            declaration = Declaration(part, template.model_copy(update=update))
            found.setdefault(definition.name, []).append(declaration)
    for name, group in found.items():
        if len(group) > 1:
            _check_agreement(name, group, environments[0].template)
    return found


def effective_values(
    root: Part, declared: Mapping[str, list[Declaration]], given: Mapping[str, str]
) -> model.JobParameterValues:
    problems: list[InputError] = [
        parameter_error(
            root.optional("parameterDefinitions") or root,
            f"the template has no parameter {name!r}; "
            + (suggest(name, declared) if declared else "leave it out, as the template takes none"),
            {name: "the template has no such parameter"},
        )
        for name in given
        if name not in declared
    ]
    values: model.JobParameterValues = {}
    for name, group in declared.items():
        try:
            values[name] = effective_value(name, group, given.get(name))
        except InputError as error:
            problems.append(error)
    if problems:
        raise combined(problems)
    return values


def effective_value(name: str, group: list[Declaration], text: str | None) -> model.ParameterValue:
    """A value must suit every definition. The last default wins."""
    if text is not None:
        return [declaration.checked(name, text) for declaration in group][-1]
    winner = next((one for one in reversed(group) if one.has_default), None)
    if winner is None:
        message = f"parameter {name} has no value; give -p {name}=VALUE"
        raise parameter_error(group[-1].part, message, {name: "this needs a value"})
    for other in group:
        if other is not winner:
            other.checked(name, value_text(winner.part.required("default")))
    return winner.checked(name, None)


def _check_agreement(name: str, group: list[Declaration], blank: spec.EnvironmentTemplate) -> None:
    fields = {"parameterDefinitions", "extensions"}
    holders = [
        blank.model_copy(update={field: getattr(one.sole_template, field) for field in fields})
        for one in group
    ]
    kinds = dict.fromkeys(one.part.required("type").text().upper() for one in group)
    try:
        if len(kinds) > 1:
            raise ValueError(f"the types are {' and '.join(kinds)}")
        model.merge_job_parameter_definitions(environment_templates=holders)
    except (ValueError, model.CompatibilityError) as error:
        places = " and ".join(one.part.anchor.place for one in group[:-1])
        heading, *details = map(str.strip, str(error).splitlines())
        cause = (" ".join(details) or heading)[:300].rstrip(".")
        raise group[-1].part.error(
            f"parameter {name} conflicts with its definition at {places}: {cause}; "
            "make the definitions agree, or rename one"
        ) from error


def _checked_value(template: spec.JobTemplate, name: str, text: str | None) -> model.ParameterValue:
    if text is not None and _UNSTORABLE.search(text):
        raise _UnusableError("it has a NUL or a byte that is not UTF-8")
    # Paths are the submitter's, so nothing is taken against a folder of this machine.
    value = model.preprocess_job_parameters(
        job_template=template,
        job_parameter_values={} if text is None else {name: text},
        job_template_dir=Path(),
        current_working_dir=Path(),
        allow_job_template_dir_walk_up=True,
    )[name]
    if value.type == model.ParameterValueType.PATH and text is not None:
        # It tidies what looks relative here, which would break `s3://bucket` and `C:/out/`.
        return model.ParameterValue(type=value.type, value=text)
    if value.type in (model.ParameterValueType.INT, model.ParameterValueType.FLOAT):
        return model.ParameterValue(type=value.type, value=_plain_number(value))
    json.dumps(value.value, allow_nan=False, default=float)  # a list can hold NaN
    _check_integers(value.value)
    return value


def _check_limits_of_zero(definition: Part, value: model.ParameterValue) -> None:
    """The library takes a limit of 0 for none."""
    for key, sign in (("minValue", -1), ("maxValue", 1)):
        limit = definition.optional(key)
        if limit and float(limit.node.plain()) == 0 and float(value.value) * sign > 0:
            raise ValueError(f"it is beyond {key}")


def _plain_number(value: model.ParameterValue) -> str:
    """The library checks numbers by Python's rules, then fails to use some that pass."""
    text = str(value.value).strip()
    if not text.isascii() or "_" in text or not math.isfinite(float(text)):
        raise _UnusableError("it is not a plain, finite number")
    if value.type == model.ParameterValueType.INT:
        _check_integers(int(text))
    return text


def _check_integers(value: object) -> None:
    if isinstance(value, list):
        for item in value:
            _check_integers(item)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise _UnusableError("a whole number must fit in 64 bits")


def _wanted(definition: Part) -> str:
    kind = definition.required("type").text().upper()
    wanted, example = _described(kind, definition), list_example(kind)
    return f"{wanted}; write a JSON list such as {example}" if example else wanted


def _described(kind: str, limits: Part | None) -> str:
    """`limits` is a definition, or the `item` of a list's."""
    if limits and (allowed := limits.optional("allowedValues")):
        return "one of " + ", ".join(item.text() or '""' for item in allowed.items())
    if kind.startswith("LIST["):
        item = _described(kind[len("LIST[") : -1], limits and limits.optional("item"))
        return f"a list{_bounds(limits, 'Length', 'item')}, each item {item}"
    lengths = _bounds(limits, "Length", "character")
    return _TYPE_HINTS.get(kind, "text") + _bounds(limits, "Value") + lengths


def _bounds(limits: Part | None, key: str, unit: str = "") -> str:
    found = {
        words: part.text()
        for words, end in (("at least", "min"), ("at most", "max"))
        if limits and (part := limits.optional(end + key))
    }
    if not found:
        return ""
    text = " and ".join(f"{words} {number}" for words, number in found.items())
    plural = "" if [*found.values()][-1] == "1" else "s"
    return f" of {text} {unit}{plural}" if unit else f" of {text}"
