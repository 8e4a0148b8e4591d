"""A scene where `sqi submit`, `check` and `run` take a template."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import chosen_template
from sqi.cli.common.terminal import warn
from sqi.errors import InputError
from sqi.formatting import some_of

if TYPE_CHECKING:
    from sqi.client import Client, Template

_SNIFFED_BYTES = 4096

movie_option = click.option(
    "--movie", type=click.Path(), metavar="PATH", help="Encode a scene's frames as this movie."
)


def chosen_job(
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
    movie: str | None,
    connect: "Callable[[], Client]",
    *,
    farm: str | None = None,
    queue: str | None = None,
    is_this_machine: bool = False,
    upload: bool = False,
) -> "tuple[Template, dict[str, str]]":
    """The template, and the values still to send with it. That of a scene holds them all."""
    from sqi.integrations.scenes import PRESET, SCENE_PARAMETER, is_scene, leaves_frames_to_scene

    scene = template_path if template_path and preset is None and is_scene(template_path) else None
    if scene:
        template = chosen_template(None, PRESET)
    else:
        template = _template_or_hint(template_path, preset)
        values = template.values_to_send(parameters) if preset == PRESET else {}
        needs_reading = leaves_frames_to_scene(values) or (upload and values.get(SCENE_PARAMETER))
        if movie is None and not needs_reading:
            return template, parameters
        if not values.get(SCENE_PARAMETER):
            raise click.UsageError("--movie needs a scene, as in `sqi submit SCENE --movie PATH`.")

    from sqi.client.scenes import Destination, fit_to_scene, with_scene_file

    given = with_scene_file(parameters, scene) if scene else parameters
    destination = Destination(connect, farm, queue, is_this_machine, upload)
    return fit_to_scene(template, given, movie, destination), {}


def report_problems(template: "Template") -> None:
    """Prints a scene's warnings, and raises if anything would fail its render."""
    if not template.problems:
        return
    from sqi.client.scenes import describe_problems, refuse_failures

    for line in describe_problems([it for it in template.problems if not it.is_failure]):
        warn(line)
    refuse_failures(template)


def _template_or_hint(template_path: str | None, preset: str | None) -> "Template":
    try:
        return chosen_template(template_path, preset)
    except InputError as error:
        if template_path and (hint := _scene_hint(template_path)):
            raise InputError(f"{error}\n{hint}") from error
        raise


def _scene_hint(path: str) -> str:
    """For a folder or a binary file, which may have been meant as a scene."""
    from sqi.integrations.scenes import SCENE_EXTENSION, is_scene

    with suppress(OSError):
        if os.path.isdir(path) and (found := sorted(filter(is_scene, os.listdir(path)))):
            return f"For a scene, name its file: {some_of(found)}."
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if b"\0\0\0\0" in file.read(_SNIFFED_BYTES):
                    return f"It is neither a template nor a scene, which ends in {SCENE_EXTENSION}."
    return ""
