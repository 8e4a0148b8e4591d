"""The changes that `sqi edit` and `sqi resubmit` take, from their flags to the client's call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.options import chosen_value_files, parameter_options
from sqi.cli.user.job_options import (
    check_frames,
    flag_name,
    frames_flag,
    option_flag,
    spell_value,
    with_whole_ids,
)
from sqi.cli.user.selection import selects_jobs
from sqi.model.job_options import OPTIONS, option_named

if TYPE_CHECKING:
    from sqi.client import Client
    from sqi.templates.value_files import ValueFile

_Function = Callable[..., None]

# --project is a filter too, so the option's own flag is --set-project.
_FLAGGED_OPTIONS = [it for it in OPTIONS if it.name != "project"]


@dataclass(frozen=True, kw_only=True)
class JobChanges:
    options: dict[str, Any]  # only those that were given
    unset: tuple[str, ...] = ()
    name: str | None = None
    queue: str | None = None
    add_frames: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    value_files: "tuple[ValueFile, ...]" = ()

    def describe(self) -> list[str]:
        """Empty if nothing is to change."""
        return list(self._phrases())

    def _phrases(self) -> Iterator[str]:
        for label, text in (("name", self.name), ("queue", self.queue)):
            if text is not None:
                yield f"set {label} to {text}"
        for it in OPTIONS:
            if it.name in self.options:
                yield f"set {flag_name(it)} to {spell_value(it, self.options[it.name])}"
            elif it.name in self.unset:
                yield f"unset {flag_name(it)}"
        in_files = {name: it for file in self.value_files for name, it in file.values.items()}
        for name, value in (in_files | self.parameters).items():
            yield f"set {name} to {value or 'nothing'}"
        if self.add_frames is not None:
            yield f"add frames {self.add_frames}"

    @property
    def is_priority_alone(self) -> bool:
        return list(self.options) == ["priority"] and len(self.describe()) == 1

    def arguments(self, client: "Client") -> Callable[[str], dict[str, Any]]:
        """Those of the client's call, for a job's id. What is the same for all is found at once."""
        from sqi.client.job_inputs import with_absolute_paths

        queue = self.queue
        if queue is not None and "/" in queue:  # a bare name is one in the job's own farm
            queue = client.queues.find(queue).id
        shared = with_whole_ids(client, self.options) | {
            "name": self.name,
            "queue": queue,
            "add_frames": self.add_frames,
            "unset": self.unset,
        }

        def for_job(job_id: str) -> dict[str, Any]:
            values = self.parameters
            if self.value_files:  # their paths start in their own folders
                definitions = client.job_parameters(job_id)
                values = with_absolute_paths(definitions, values, self.value_files)
            return {"parameters": values, **shared}

        return for_job


_FLAGS = (
    parameter_options,
    frames_flag("--add-frames", "Also render these, such as 101-120."),
    click.option("--name", metavar="NAME", help="The job's name."),
    click.option("--set-queue", metavar="[FARM/]NAME", help="Put it in this queue of its farm."),
    click.option("--set-project", metavar="NAME", help="Give it this project."),
    *(option_flag(it, is_change=True) for it in _FLAGGED_OPTIONS),
    click.option(
        "--unset",
        multiple=True,
        metavar="OPTION",
        help="Put an option, such as timeout, back to its default. Repeatable.",
    ),
)


def changes_jobs(command: _Function) -> _Function:
    """The command gets the jobs as `selection`, and what to change as `changes`."""

    @wraps(command)
    def with_changes(**arguments: Any) -> None:
        given = {it.name: arguments.pop(it.name) for it in _FLAGGED_OPTIONS}
        given["project"] = arguments.pop("set_project")
        changes = JobChanges(
            options={name: value for name, value in given.items() if value not in (None, ())},
            unset=tuple(map(_option_name, arguments.pop("unset"))),
            name=arguments.pop("name"),
            queue=arguments.pop("set_queue"),
            add_frames=arguments.pop("add_frames"),
            parameters=arguments.pop("parameters"),
            value_files=tuple(chosen_value_files()),
        )
        _check(changes)
        command(changes=changes, **arguments)

    decorated: _Function = with_changes
    for flag in reversed(_FLAGS):
        decorated = flag(decorated)
    return selects_jobs(sets_on_named=("project", "queue"))(decorated)


def _option_name(typed: str) -> str:
    if (option := option_named(typed)) is None:
        from sqi.documents.values import suggest

        advice = suggest(typed, list(map(flag_name, OPTIONS)))
        raise click.UsageError(f"--unset: {typed!r} is no job option; {advice}")
    return option.name


def _check(changes: JobChanges) -> None:
    """What is wrong for any job is told once, and before the question."""
    for it in OPTIONS:
        flag, value = flag_name(it), changes.options.get(it.name)
        if value is not None and it.name in changes.unset:
            raise click.UsageError(f"Give either --{flag} or --unset {flag}, not both.")
        texts = value if isinstance(value, tuple) else [value] if isinstance(value, str) else []
        if not all(text.strip() for text in texts):
            raise click.UsageError(f"The new {flag} is empty. To remove it, give --unset {flag}.")
    for label, text in (("name", changes.name), ("queue", changes.queue)):
        if text is not None and not text.strip():
            raise click.UsageError(f"The new {label} is empty. Give one, or leave the option out.")
    if changes.add_frames is not None:
        check_frames("--add-frames", changes.add_frames)
