"""Faults of single fields, in the user's words. The page shows each beside its field."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic

from sqi.errors import BadRequestError
from sqi.protocol.catalog import ADVICE_BY_PATTERN

Checked = TypeVar("Checked")

_ADVICE_BY_PYDANTIC_TYPE = {
    "missing": "fill this in",
    "int_parsing": "write a whole number",
    "int_from_float": "write a whole number",
    "greater_than_equal": "write {ge:,} or more",
    "less_than_equal": "write {le:,} or less",
    "string_too_short": "fill this in",
    "string_too_long": "keep to {max_length:,} characters",
    "too_long": "keep to {max_length:,} items",
    "enum": "choose {expected}",
    "literal_error": "choose {expected}",
}


class FieldError(BadRequestError):
    """The keys are the names of the form's inputs."""

    def __init__(self, advice_by_field: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {it}" for name, it in advice_by_field.items()))
        self.advice_by_field = advice_by_field


def validated(kind: type[Checked], values: Mapping[str, Any], **field_by_key: str) -> Checked:
    """Check values by the rules of an API request. Keywords name inputs that differ from keys."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(values)
    except pydantic.ValidationError as error:
        advice = {str(fault["loc"][0]): advice_for(fault) for fault in error.errors()}
        raise FieldError({field_by_key.get(key, key): it for key, it in advice.items()}) from None


def advice_for(fault: Mapping[str, Any]) -> str:
    if advice := ADVICE_BY_PATTERN.get(fault.get("ctx", {}).get("pattern")):
        return advice
    advice = _ADVICE_BY_PYDANTIC_TYPE.get(fault["type"], "this is not a valid value")
    return advice.format(**fault.get("ctx", {}))
