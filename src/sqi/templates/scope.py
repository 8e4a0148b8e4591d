"""Resolves the `{{...}}` in those parts of a template that the farm itself reads."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from openjd.expr import FormatString, SerializedSymbolTable

from sqi.errors import InputError
from sqi.templates.library import spec
from sqi.templates.parts import Part
from sqi.templates.value_errors import error_in_use

MAX_TEXT_LENGTH = 256


@dataclass(frozen=True)
class Scope:
    """What `{{...}}` may refer to in the job, or in one step."""

    symbols: SerializedSymbolTable
    extensions: Collection[str]
    parameters: Mapping[str, str]  # as text, for messages

    def resolve_lines(self, part: Part) -> str:
        text = part.text()
        if "{{" not in text and "}}" not in text:
            return text
        context = spec.ModelParsingContext(supported_extensions=self.extensions)
        try:
            spec.FormatString(text, context=context)  # refuses EXPR syntax unless declared
            return str(FormatString(text).resolve_string(self.symbols.to_symtab()))
        except ValueError as error:
            cause = str(error).splitlines()[0].rstrip(". ")
            raise self.error(
                part,
                f"cannot resolve '{text}': {cause}; write {{{{Param.Name}}}}, with a "
                "parameter of the job that is not a PATH",
            ) from error

    def resolve(self, part: Part) -> str:
        """One short line."""
        text = self.resolve_lines(part).strip()
        if len(text) > MAX_TEXT_LENGTH or re.search(r"[\x00-\x1f]", text):
            raise self.error(part, f"write one line of at most {MAX_TEXT_LENGTH} characters")
        return text

    def error(self, part: Part, message: str) -> InputError:
        """A fault in what the part resolves to, which may come from a parameter's value."""
        return error_in_use(part, self.parameters, message)
