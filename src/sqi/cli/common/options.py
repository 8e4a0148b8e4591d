"""Options and arguments that several commands share."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sqi.cli.common.entry import Command

if TYPE_CHECKING:
    from sqi.client import Client, Template
    from sqi.templates.checking import CheckedJob
    from sqi.templates.value_files import ValueFile

_ENVIRONMENT_FILES = "sqi.environment_files"
_VALUE_FILES = "sqi.value_files"
_FILE_PREFIX = "file://"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

limit_option = click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=50,
    metavar="N",
    help="Show at most this many, or all for 0. Default: 50.",
)


def log_pattern_options(command: Command) -> Command:
    command = click.option(
        "--retry-on",
        multiple=True,
        metavar="REGEX",
        help="When a task that printed this fails, retry it later at no cost. Repeatable.",
    )(command)
    return click.option(
        "--fail-on",
        multiple=True,
        metavar="REGEX",
        help="Fail a task that prints this, even if it exits 0. Repeatable.",
    )(command)


def connect() -> "Client":
    """A client that is closed when the command ends."""
    from sqi.client import Client

    return click.get_current_context().with_resource(Client())


def whole_seconds(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    """The callback of an option that takes a duration."""
    if text is None:
        return None
    from sqi.documents import Scalar
    from sqi.documents.values import as_duration

    return math.ceil(as_duration(Scalar("command line", 0, text), option.opts[0]).total_seconds())


def parameter_options(command: Command) -> Command:
    """`[-p NAME=VALUE]...`, and the files for `chosen_value_files`."""
    command = click.option(
        "--parameters",
        "parameter_files",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        expose_value=False,
        is_eager=True,  # so that these always come before those of -p file://
        callback=lambda context, _, paths: _files(context, _VALUE_FILES).extend(paths),
        help="A YAML or JSON file of parameter values, which -p overrides. Repeatable.",
    )(command)
    return click.option(
        "-p",
        "--param",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_parameter_values,
        help="The value of a job parameter. Repeat it for each one, or give file://FILE.",
    )(command)


def template_options(command: Command) -> Command:
    """`(TEMPLATE | --preset NAME) [-p NAME=VALUE]...` and the files, for `chosen_template`."""
    command = click.option(
        "--environment",
        multiple=True,
        type=click.Path(),
        metavar="FILE",
        expose_value=False,
        callback=lambda context, _, paths: _files(context, _ENVIRONMENT_FILES).extend(paths),
        help="An OpenJD environment template to run the tasks in. Repeatable.",
    )(command)
    command = parameter_options(command)
    command = click.option(
        "--preset", metavar="NAME", help="Use one of `sqi presets` in place of a file."
    )(command)
    return click.argument("template_path", metavar="[TEMPLATE]", type=click.Path(), required=False)(
        command
    )


def chosen_template(template_path: str | None, preset: str | None) -> "Template":
    """The template, with the environments and parameter files that the command was given."""
    from sqi.client import Template

    if template_path is not None and preset is None:
        template = Template.from_file(template_path)
    elif preset is not None and template_path is None:
        template = Template.from_preset(preset)
    else:
        raise click.UsageError("Give either a template file or --preset NAME.")
    context = click.get_current_context()
    template = template.with_environments(_files(context, _ENVIRONMENT_FILES))
    template = template.with_parameter_files(_files(context, _VALUE_FILES))
    _print_notes(template.value_files)
    return template


def chosen_value_files() -> "list[ValueFile]":
    """For a command that takes parameters, but no template."""
    paths = _files(click.get_current_context(), _VALUE_FILES)
    if not paths:
        return []
    from sqi.templates.value_files import read_value_file

    files = [read_value_file(Path(path)) for path in paths]
    _print_notes(files)
    return files


def _print_notes(files: "Iterable[ValueFile]") -> None:
    from sqi.cli.common.terminal import note

    for file in files:
        for line in file.notes:
            note(line)


def check_template(template: "Template", parameters: dict[str, str]) -> "CheckedJob":
    """Check a job template and all that goes with it, without a server."""
    from sqi.model.plan import TemplateText
    from sqi.templates.checking import check_job

    environments = [TemplateText(one.text, one.source) for one in template.environments]
    values = template.values_to_send(parameters)
    return check_job(template.text, values, template.source, environments)


def _files(context: click.Context, kind: str) -> list[str]:
    files: list[str] = context.meta.setdefault(kind, [])
    return files


def _parameter_values(
    context: click.Context, option: click.Parameter, entries: tuple[str, ...]
) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        if entry.startswith(_FILE_PREFIX):
            _files(context, _VALUE_FILES).append(entry.removeprefix(_FILE_PREFIX))
            continue
        name, equals, value = entry.partition("=")
        name = name.strip()
        if not name or not equals:
            raise click.BadParameter(f"{entry!r} is not NAME=VALUE. Write it as in -p Frames=1-24.")
        if name in values:
            raise click.BadParameter(f"{name!r} is given twice. Keep one.")
        values[name] = value
    return values
