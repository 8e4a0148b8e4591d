"""Faults in the values of a job's parameters, which a form shows at their fields."""

from collections.abc import Mapping, Sequence

from sqi.errors import InputError


class ParameterError(InputError):
    """The message stands alone. Each advice is read beside its value, so it names no place."""

    # The default lets it be unpickled, when it comes from the process that reads templates.
    def __init__(self, message: str, advice_by_parameter: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.advice_by_parameter = dict(advice_by_parameter or {})


def combined(errors: Sequence[InputError], last_line: str = "") -> InputError:
    """One line for each. It has advice only if they all do, so that a form hides none."""
    message = "\n".join([*map(str, errors), last_line]).rstrip("\n")
    advice: dict[str, str] = {}
    for error in errors:
        if not isinstance(error, ParameterError):
            return InputError(message)
        advice = error.advice_by_parameter | advice
    return ParameterError(message, advice)
