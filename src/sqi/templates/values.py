"""Checks the values given for a job's parameters, and fills in the defaults."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from sqi.documents.values import suggest
from sqi.errors import InputError
from sqi.templates.library import model, spec
from sqi.templates.parameters import definitions
from sqi.templates.parts import Part

_TYPE_HINTS = {
    "INT": "a whole number",
    "FLOAT": "a number such as 1.5",
    "BOOL": "true or false",
    "RANGE_EXPR": "a range such as 1-100, 1-99:2 or 1,5,10-12",
}
_LIMIT_KEYS = ("minValue", "maxValue", "minLength", "maxLength")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def effective_values(
    root: Part, template: spec.JobTemplate, given: Mapping[str, str]
) -> model.JobParameterValues:
    declared = template.parameterDefinitions or []
    names = [definition.name for definition in declared]
    problems = [
        (root.optional("parameterDefinitions") or root).error(
            f"the template has no parameter {name!r}; "
            + (suggest(name, names) if names else "leave it out, as the template takes none")
        )
        for name in given
        if name not in names
    ]
    values: model.JobParameterValues = {}
    for part, definition in zip(definitions(root), declared, strict=True):
        name = definition.name
        if name not in given and definition.default is None:
            problems.append(part.error(f"parameter {name} has no value; give -p {name}=VALUE"))
            continue
        # One at a time, because not all of the library's messages name the parameter.
        alone = template.model_copy(update={"parameterDefinitions": [definition]})
        try:
            values[name] = _checked_value(alone, name, given.get(name))
        except (ValueError, ArithmeticError, RecursionError) as error:
            shown = repr(given[name])[:80] if name in given else "its default"
            cause = str(error).splitlines()[0][:300].rstrip(".")
            problems.append(
                part.error(f"parameter {name} cannot be {shown}: {cause}; give {_wanted(part)}")
            )
    if problems:
        raise InputError("\n".join(map(str, problems)))
    return values


def _checked_value(template: spec.JobTemplate, name: str, text: str | None) -> model.ParameterValue:
    if text is not None and _UNSTORABLE.search(text):
        raise ValueError("it has a NUL or a byte that is not UTF-8")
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


def _plain_number(value: model.ParameterValue) -> str:
    """The library checks numbers by Python's rules, then fails to use some that pass."""
    text = str(value.value).strip()
    if not text.isascii() or "_" in text or not math.isfinite(float(text)):
        raise ValueError("it is not a plain, finite number")
    if value.type == model.ParameterValueType.INT:
        _check_integers(int(text))
    return text


def _check_integers(value: object) -> None:
    if isinstance(value, list):
        for item in value:
            _check_integers(item)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("a whole number must fit in 64 bits")


def _wanted(definition: Part) -> str:
    if allowed := definition.optional("allowedValues"):
        return "one of " + ", ".join(item.text() for item in allowed.items())
    kind = definition.required("type").text().upper()
    wanted = (
        f"a {kind} as a JSON list" if kind.startswith("LIST") else _TYPE_HINTS.get(kind, "text")
    )
    limits = [f"{key} {part.text()}" for key in _LIMIT_KEYS if (part := definition.optional(key))]
    return f"{wanted} ({', '.join(limits)})" if limits else wanted
