"""A flag for each job option."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.options import whole_seconds
from sqi.cli.user import wording
from sqi.errors import InputError
from sqi.formatting import duration
from sqi.model.frames.frame_ranges import read_ranges
from sqi.model.job_options import OPTIONS, JobOptions, Option

if TYPE_CHECKING:
    from sqi.client import Client

_Function = Callable[..., None]

_OFFSET = re.compile(r"[-+][0-9]+|[0-9]{1,2}")
_FRAME_NUMBER = re.compile(r"[0-9]{1,7}")  # ids are shown with eight characters
_FLAGS_WITH_FRAMES = ("--frames", "--add-frames", "-p", "--param")
_STATED_DEFAULT = re.compile(r" Default: .*")


class TakesLists(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """In `--frames 3, 4` the 4 would name a job to change: whichever id starts with it."""
        followers = list(_words_after_values(args))
        rest = super().parse_args(ctx, args)
        named = () if ctx.resilient_parsing else ctx.params.get("named", ())
        for flag, word in followers if len(named) > 1 else ():
            if flag in _FLAGS_WITH_FRAMES and _FRAME_NUMBER.fullmatch(word):
                doubt, fix = "a frame", "Write frames without spaces, as in 12,40-45"
            elif flag in ("--depends-on", "--depends-on-frames") and word in named:
                doubt, fix = "a dependency", f"Repeat {flag} for each"
            else:
                continue
            raise click.UsageError(
                f"{word} after {flag} may be {doubt} or a job to act on. "
                f"{fix}, and name the jobs first.",
                ctx,
            )
        return rest


class TakesJobOptions(TakesLists):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An offset outside the quotes would be read as a flag, or as the start of a job's id."""
        for flag, after in _words_after_values(args):
            if flag == "--depends-on-frames" and _OFFSET.fullmatch(after):
                raise click.UsageError(
                    f"Put the job and its offsets in quotes, as in {flag} '3f9a -1 1'.", ctx
                )
        return super().parse_args(ctx, args)


def _words_after_values(args: list[str]) -> Iterator[tuple[str, str]]:
    """Each word as a flag, with the word that follows its value."""
    for index, word in enumerate(args):
        flag, equals, _ = word.partition("=")
        yield flag, "".join(args[index + (1 if equals else 2) :][:1])


def frames_flag(
    flag: str, text: str, *, required: bool = False
) -> Callable[[_Function], _Function]:
    """Repeats add up, where click would keep only the last."""
    return click.option(
        flag,
        metavar="FRAMES",
        required=required,
        multiple=True,
        callback=lambda _context, _option, ranges: ",".join(ranges) if ranges else None,
        help=f"{text} Repeatable.",
    )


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
            decorated = option_flag(option)(decorated)
        return decorated

    return decorate


def option_flag(option: Option, *, is_change: bool = False) -> Callable[[_Function], _Function]:
    """For a change, a flag that is left out has no default, and a switch has an opposite."""
    text = _STATED_DEFAULT.sub("", option.help) if is_change else option.help
    settings: dict[str, Any] = {"metavar": option.metavar, "help": text}
    flag = f"--{flag_name(option)}"
    if option.name.endswith("_seconds"):
        settings |= {"metavar": "DURATION", "callback": whole_seconds}
    elif option.read:
        settings["type"] = option.read  # click tells a ValueError as bad usage
    elif option.kind is int:
        settings["type"] = click.IntRange(min=option.least)
    elif option.kind is tuple:
        repeats = "Repeatable; replaces the job's list." if is_change else "Repeatable."
        settings |= {"multiple": True, "help": f"{text} {repeats}"}
    elif option.kind is bool and is_change:
        flag, settings["default"] = f"{flag}/--no-{flag_name(option)}", None
    elif option.kind is bool:
        settings["is_flag"] = True
    return click.option(flag, option.name, **settings)


def start_flags(command: _Function) -> _Function:
    """Of the commands that make a job."""
    command = click.option(
        "--wait", is_flag=True, help="Show progress to the end; exit 1 unless it completes."
    )(command)
    command = click.option(
        "--idempotency-key",
        metavar="KEY",
        help="Repeating the command with this key gives the same job, not another.",
    )(command)
    return click.option("--paused", is_flag=True, help="Start nothing until `sqi resume`.")(command)


def check_frames(flag: str, frames: str) -> None:
    """A range that no job could take is bad usage, and is told before any question."""
    try:
        read_ranges(frames)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def flag_name(option: Option) -> str:
    return option.name.removesuffix("_seconds").replace("_", "-")


def spell_value(option: Option, value: Any) -> str:
    if value is None:
        return "unset"
    if option.name.endswith("_seconds"):
        return duration(value, compact=True)
    if option.kind is tuple:
        return ", ".join(map(_with_short_id, value) if option.metavar == "JOB" else value) or "none"
    if option.kind is bool:
        return "yes" if value else "no"
    return str(value)


def with_whole_ids(client: "Client", options: Mapping[str, Any]) -> dict[str, Any]:
    """People name the jobs that one depends on by the start of their ids."""

    def whole(entry: str) -> str:
        typed, *offsets = entry.split() or [""]
        return " ".join([client.find_job(typed).id, *offsets])

    values = dict(options)
    if "depends_on" in values:
        values["depends_on"] = [client.find_job(it).id for it in values["depends_on"]]
    if "depends_on_frames" in values:
        values["depends_on_frames"] = list(map(whole, values["depends_on_frames"]))
    return values


def _with_short_id(entry: str) -> str:
    job_id, space, offsets = entry.partition(" ")
    return wording.short_id(job_id) + space + offsets
