"""How a job parameter is shown in a form, and what the text that comes back means."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from sqi.model.list_parameters import list_example
from sqi.model.output_paths import unquoted
from sqi.protocol.catalog import Parameter, UserInterface

_NO_INTERFACE = UserInterface(control="", label="", group_label="", decimals=None)
_HTML_NUMBER = re.compile(r"-?([0-9]+|[0-9]*\.[0-9]+)([eE][-+]?[0-9]+)?")
_MOST_DECIMALS = 15


@dataclass(frozen=True)
class ParameterField:
    parameter: Parameter
    prefix: str = "param."

    @property
    def input_name(self) -> str:
        return self.prefix + self.parameter.name

    @property
    def interface(self) -> UserInterface:
        return self.parameter.user_interface or _NO_INTERFACE

    @property
    def label(self) -> str:
        return self.interface.label or self.parameter.name

    @property
    def control(self) -> Literal["hidden", "checkbox", "select", "number", "lines", "line"]:
        """What the template asks for, unless that could not show the default, or its absence."""
        asked, kind, default = self.interface.control, self.parameter.type, self.default_text
        if default is not None and asked == "HIDDEN":
            return "hidden"
        if self.choices:
            is_switch = asked == "CHECK_BOX" or kind == "BOOL"
            return "checkbox" if is_switch and default is not None else "select"
        if kind in ("INT", "FLOAT") and _HTML_NUMBER.fullmatch(default or "0"):
            return "number"
        return "lines" if asked == "MULTILINE_EDIT" or "\n" in (default or "") else "line"

    @property
    def choices(self) -> list[str]:
        return [as_posted(it) for it in self.parameter.allowed_values or ()]

    @property
    def default_text(self) -> str | None:
        """What the field holds and sends while it is untouched."""
        if self.parameter.default is None:
            return None
        text = as_posted(self.parameter.default)
        if self.parameter.type in ("INT", "FLOAT") and text not in self.choices:
            with suppress(ArithmeticError):
                return next((it for it in self.choices if Decimal(it) == Decimal(text)), text)
        return text

    @property
    def step(self) -> str:
        """How far an arrow moves a number."""
        delta, decimals = self.interface.single_step_delta, self.interface.decimals
        if self.parameter.type == "INT":
            return delta or "1"
        if decimals is not None:
            return delta or f"1e-{min(decimals, _MOST_DECIMALS)}"
        with suppress(ValueError):
            # Without `decimals`, OpenJD takes the step as a fraction of the value.
            return f"{float(delta or '') * (abs(float(self.default_text or 0)) or 1):.2g}"
        return "any"

    @property
    def list_example(self) -> str:
        return list_example(self.parameter.type)

    @property
    def file_patterns(self) -> str:
        """A browser's file dialog gives no paths, so the file filters are only named."""
        filters = [self.parameter.file_filter_default, *(self.parameter.file_filters or ())]
        patterns = dict.fromkeys(pattern for it in filters if it for pattern in it.patterns)
        return ", ".join(it for it in patterns if it not in ("*", "*.*"))

    def value_of(self, posted: str) -> str | None:
        """None if the field is empty, and that is no value of its parameter."""
        text = as_posted(posted)
        if text in self.choices:
            return (self.parameter.allowed_values or [])[self.choices.index(text)]
        if self.parameter.type == "PATH":
            text = unquoted(text)
        is_text = self.parameter.type in ("STRING", "PATH")
        return text if text or (is_text and self.parameter.default is not None) else None


def as_posted(text: str) -> str:
    """A browser keeps neither the kind of a line break, nor a NUL."""
    return re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd")


def in_groups(fields: Iterable[ParameterField]) -> list[tuple[str, list[ParameterField]]]:
    """The shown fields. A group stands where its first does, and one without a label is none."""
    groups: dict[str | int, list[ParameterField]] = {}
    for position, field in enumerate(fields):
        if field.control != "hidden":
            groups.setdefault(field.interface.group_label or position, []).append(field)
    return [(members[0].interface.group_label, members) for members in groups.values()]
