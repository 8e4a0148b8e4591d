"""A flag for each job option."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from sqi.cli.common.options import whole_seconds
from sqi.model.job_options import OPTIONS, JobOptions, Option

_Function = Callable[..., None]


def job_option_flags(*only: str) -> Callable[[_Function], _Function]:
    """The flags of all options, or of those named. The command gets them as one `options`."""
    chosen = [option for option in OPTIONS if option.name in only or not only]

    def decorate(command: _Function) -> _Function:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            values = {option.name: arguments.pop(option.name) for option in chosen}
            command(options=JobOptions.from_fields(values), **arguments)

        decorated: _Function = with_options
        for option in reversed(chosen):
            decorated = _flag(option)(decorated)
        return decorated

    return decorate


def _flag(option: Option) -> Callable[[_Function], _Function]:
    settings: dict[str, Any] = {"metavar": option.metavar, "help": option.help}
    if option.name.endswith("_seconds"):
        settings |= {"metavar": "DURATION", "callback": whole_seconds}
    elif option.kind is int:
        settings["type"] = click.IntRange(min=option.least)
    elif option.kind is tuple:
        settings |= {"multiple": True, "help": f"{option.help} Repeatable."}
    elif option.kind is bool:
        settings["is_flag"] = True
    flag = "--" + option.name.removesuffix("_seconds").replace("_", "-")
    return click.option(flag, option.name, **settings)
