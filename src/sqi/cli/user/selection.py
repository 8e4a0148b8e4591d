"""Which jobs a command means: those that it names, or those that the filters of `sqi jobs` find."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.terminal import note, terminal_width
from sqi.cli.user.batches import try_each
from sqi.cli.user.questions import confirm
from sqi.cli.user.tables import job_table
from sqi.formatting import counted
from sqi.model.states import JobStatus
from sqi.protocol.api import MAX_PAGE_ITEMS, Job

if TYPE_CHECKING:
    from sqi.client import Client

_Function = Callable[..., None]


@dataclass(frozen=True, kw_only=True)
class JobFilters:
    status: str | None = None
    owner: str | None = None
    project: str | None = None
    queue: str | None = None
    search: str | None = None

    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def jobs(self, client: "Client", limit: int | None = None) -> Iterator[Job]:
        return client.jobs(
            status=self.status,
            owner=self.owner,
            project=self.project,
            search=self.search,
            queue_id=None if self.queue is None else client.queues.find(self.queue).id,
            limit=limit,
        )


_FILTERS: dict[str, dict[str, Any]] = {
    "status": {
        "type": click.Choice([status.value for status in JobStatus], case_sensitive=False),
        "help": "Only jobs with this status.",
    },
    "owner": {"metavar": "NAME", "help": "Only this person's jobs. Case is ignored."},
    "project": {"metavar": "NAME", "help": "Only this project's jobs. Case is ignored."},
    "queue": {"metavar": "[FARM/]NAME", "help": "Only this queue's jobs."},
    "search": {
        "metavar": "TEXT",
        "help": "Only jobs with this in their name, id, owner or project.",
    },
}


def filter_flags(command: _Function, sets_on_named: Sequence[str] = ()) -> _Function:
    """The command gets them as one `filters`."""

    @wraps(command)
    def with_filters(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in _FILTERS}
        command(filters=JobFilters(**values), **arguments)

    decorated: _Function = with_filters
    for name, settings in reversed(_FILTERS.items()):
        if name in sets_on_named:
            text = f"With JOB, the same as --set-{name}. Without, only this {name}'s jobs."
            settings = {**settings, "help": text}
        decorated = click.option(f"--{name}", **settings)(decorated)
    return decorated


@dataclass(frozen=True)
class JobAction:
    """What to ask before acting on the jobs that filters find, and which to leave out."""

    question: str  # `{jobs}` stands for "these 3 jobs"
    applies_to: Callable[[Job], bool] = lambda job: True
    left_out: str = ""  # why it does not apply to the others


@dataclass(frozen=True)
class Selection:
    named: Sequence[str]
    filters: JobFilters
    is_confirmed: bool

    def __post_init__(self) -> None:
        given = self.filters.given()
        if self.named and given:
            raise click.UsageError(
                f"Either name jobs or select them with --{next(iter(given))}, not both."
            )
        if not self.named and not given:
            flags = ", ".join(f"--{name}" for name in _FILTERS)
            raise click.UsageError(f"Name a job, or select jobs with one of {flags}.")
        for name, value in given.items():
            # To a server that is no filter, and an unset shell variable would select every job.
            if not value.strip():
                raise click.UsageError(f"--{name} is empty. Give it a value, or leave it out.")

    def jobs(self, client: "Client", action: JobAction) -> list[Job]:
        """All names are looked up first, so that a typo in one changes nothing."""
        if self.named:
            return list({job.id: job for job in map(client.find_job, self.named)}.values())
        matches = self._matches(client)
        chosen = list(filter(action.applies_to, matches))
        if not matches:
            note("No job matches. `sqi jobs` without options lists them all.")
        elif len(chosen) < len(matches):
            others = counted(len(matches) - len(chosen), "matching job")
            note(f"Leaving out {others}: {action.left_out}.")
        if chosen and not self.is_confirmed:
            click.echo("\n".join(job_table(chosen, terminal_width())), file=sys.stderr)
            these = "this job" if len(chosen) == 1 else f"these {len(chosen):,} jobs"
            confirm(action.question.replace("{jobs}", these, 1))
        return chosen

    def apply(self, client: "Client", action: JobAction, act: Callable[[Job], str | None]) -> None:
        if not try_each(self.jobs(client, action), act, is_alone=self.is_one_job):
            sys.exit(1)

    @property
    def is_one_job(self) -> bool:
        return len(self.named) == 1

    def _matches(self, client: "Client") -> list[Job]:
        found = {job.id: job for job in self.filters.jobs(client)}
        if len(found) >= MAX_PAGE_ITEMS:
            # A job that stops matching between two pages pulls another one out of sight.
            found |= {job.id: job for job in self.filters.jobs(client)}
        return list(found.values())


def selects_jobs(
    metavar: str = "[JOB]...", sets_on_named: Sequence[str] = ()
) -> Callable[[_Function], _Function]:
    """Names or filters, and --yes. The command gets them as one `selection`.

    `sets_on_named` are filters with a twin, --set-NAME, which they stand for where jobs are named.
    """

    def decorate(command: _Function) -> _Function:
        @wraps(command)
        def with_selection(
            named: tuple[str, ...], filters: JobFilters, yes: bool, **arguments: Any
        ) -> None:
            new_values = {it: getattr(filters, it) for it in sets_on_named if named}
            filters = replace(filters, **dict.fromkeys(new_values))
            for name, value in new_values.items():
                if value is not None:
                    if arguments[f"set_{name}"] is not None:
                        raise click.UsageError(
                            f"For a named job, --{name} is --set-{name}. Keep one."
                        )
                    arguments[f"set_{name}"] = value
            command(selection=Selection(named, filters, yes), **arguments)

        yes_flag = click.option(
            "-y", "--yes", is_flag=True, help="Act on the jobs that filters find without asking."
        )
        names = click.argument("named", metavar=metavar, nargs=-1)
        return names(filter_flags(yes_flag(with_selection), sets_on_named))

    return decorate
