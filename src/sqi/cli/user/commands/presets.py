"""`sqi presets`, which needs no server."""

import textwrap
from typing import TYPE_CHECKING

import click

from sqi.cli.common.completion import PresetName
from sqi.cli.common.options import json_option
from sqi.cli.common.terminal import Column, print_heading, print_json, print_table, say

if TYPE_CHECKING:
    from sqi.templates.parameters import TemplateSummary

_PROSE_WIDTH = 78


@click.command()
@click.argument("name", metavar="[PRESET]", required=False, type=PresetName())
@click.option("--template", "as_template", is_flag=True, help="Print the preset's job template.")
@json_option
def presets(name: str | None, as_template: bool, as_json: bool) -> None:
    """List the ready-made jobs, or show one's parameters.

    \b
    Examples:
      sqi presets
      sqi presets blender-batch-render
      sqi presets blender-batch-render --template > my-render.yaml
    """
    from sqi.integrations.presets import preset_names, read_preset

    if as_template:
        if name is None or as_json:
            raise click.UsageError("--template needs the name of a preset, and no --json.")
        click.echo(read_preset(name), nl=False)
    elif name is not None and as_json:
        print_json(_json_form(name))
    elif name is not None:
        _print_preset(name)
    elif as_json:
        print_json([_json_form(each) for each in preset_names()])
    else:
        print_table(
            [Column("PRESET"), Column("DESCRIPTION", shrinks=True)],
            [(each, first_sentence(_describe(each).description)) for each in preset_names()],
        )


def _describe(name: str) -> "TemplateSummary":
    from sqi.integrations.presets import read_preset
    from sqi.templates.parameters import describe_template

    return describe_template(read_preset(name), f"preset {name}")


def _json_form(name: str) -> dict[str, object]:
    preset = _describe(name)
    return {"name": name, "description": preset.description, "parameters": preset.parameters}


def first_sentence(text: str) -> str:
    return " ".join(text.split()).partition(". ")[0].removesuffix(".")


def _print_preset(name: str) -> None:
    preset = _describe(name)
    print_summary(f"{name}: {preset.description}", preset, f"sqi submit --preset {name}")


def print_summary(introduction: str, summary: "TemplateSummary", command: str) -> None:
    """A template's parameters, and the command that submits it."""
    _print_prose(introduction)
    if summary.parameters:
        print_heading("Parameters")
    for parameter in summary.parameters:
        facts = [parameter.type]
        if parameter.default is None:
            facts.append("required")
        else:
            facts.append(f"default {parameter.default}" if parameter.default else "optional")
        if parameter.allowed_values:
            facts.append(f"one of {', '.join(parameter.allowed_values)}")
        say(f"  {parameter.name} ({'; '.join(facts)})")
        _print_prose(parameter.description, indent=" " * 6)
    required = [f"-p {each.name}=..." for each in summary.parameters if each.default is None]
    print_heading("Usage")
    say("  " + " ".join([command, *required]))


def _print_prose(text: str, indent: str = "") -> None:
    for line in textwrap.wrap(" ".join(text.split()), _PROSE_WIDTH - len(indent)):
        say(indent + line)
