"""`sqi addon`."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from sqi.cli.common.terminal import note, say, warn
from sqi.errors import InputError, SqiError

if TYPE_CHECKING:
    from sqi.integrations.blender.addon_setup import Outcome

_SENTENCES = {
    "installed": "installed in {folder}",
    "removed": "removed from {folder}",
    "absent": "not installed",
    "too-old": "skipped, since the add-on needs 3.4 or newer",
    "never-started": (
        "copied but not enabled, so that it still offers to import your older preferences. "
        "Start it once, and run `sqi addon install` again"
    ),
}

_blender_option = click.option(
    "--blender",
    "programs",
    multiple=True,
    type=click.Path(),
    metavar="PROGRAM",
    help="This Blender, in place of all that are found. Repeatable.",
)


@click.group()
def addon() -> None:
    """Put a "Render on farm" panel into Blender, or take it out.

    \b
    Examples:
      sqi addon install
      sqi addon remove
    """


@addon.command()
@_blender_option
def install(programs: tuple[str, ...]) -> None:
    """Install and enable the add-on in each Blender on this machine, from 3.4 on.

    Your other preferences stay as they are. Close Blender first, and repeat this after you
    upgrade or move sqi-farm.

    \b
    Examples:
      sqi addon install
      sqi addon install --blender /apps/blender-4.5/blender
    """
    from sqi.integrations.blender.addon_setup import install_addon

    states = _apply(install_addon, programs)
    if "installed" in states:
        note('Start Blender anew, and open "Render on farm" in the Render properties.')
        if os.environ.get("SQI_SERVER_URL") or os.environ.get("SQI_TOKEN"):
            warn(
                "a Blender that is started from the desktop may lack SQI_SERVER_URL and "
                "SQI_TOKEN. `sqi login URL` serves it too."
            )
    if "failed" in states or "installed" not in states:
        sys.exit(1)


@addon.command()
@_blender_option
def remove(programs: tuple[str, ...]) -> None:
    """Remove the add-on from each Blender on this machine.

    \b
    Example:
      sqi addon remove
    """
    from sqi.integrations.blender.addon_setup import remove_addon

    if "failed" in _apply(remove_addon, programs):
        sys.exit(1)


def _apply(change: "Callable[[str], Outcome]", named: tuple[str, ...]) -> set[str]:
    """One Blender's failure does not keep the others from their turn."""
    states: set[str] = set()
    for program in list(map(_program_at, named)) or _detected_programs():
        outcome = change(program)
        states.add(outcome.state)
        name = " ".join(filter(None, ("Blender", outcome.version, f"({program})")))
        if outcome.state == "failed":
            note(f"error: {name}: {outcome.detail}", "red")
        else:
            say(f"{name}: {_SENTENCES[outcome.state].format(folder=outcome.detail)}.")
    return states


def _program_at(path: str) -> str:
    if program := shutil.which(path):
        return os.path.abspath(program)
    raise InputError(
        f"--blender: {path} is not a program. Name the file that starts Blender: `blender`, "
        "`blender.exe`, or `Blender.app/Contents/MacOS/Blender`."
    )


def _detected_programs() -> list[str]:
    from sqi.client.local_programs import all_programs

    if programs := all_programs("blender"):
        return programs
    raise SqiError(
        "no Blender was found on this machine. Install one, or name yours with --blender PROGRAM. "
        "`sqi-worker capabilities --explain blender` shows where it was looked for."
    )
