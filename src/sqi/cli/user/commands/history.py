"""`sqi history`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from sqi.cli.common.entry import Command
from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table
from sqi.cli.user import wording
from sqi.errors import NotFoundError
from sqi.model.history import SubjectKind, actor_label
from sqi.protocol.api import HistoryEntry

if TYPE_CHECKING:
    from sqi.client import Client

_SHOWN_WITHOUT_SUBJECT = 50
_KINDS_BY_OPTION = {
    "worker": SubjectKind.WORKER,
    "queue": SubjectKind.QUEUE,
    "pool": SubjectKind.POOL,
    "token": SubjectKind.TOKEN,
    "farm": SubjectKind.FARM,
    "location": SubjectKind.STORAGE_LOCATION,
    "product": SubjectKind.PRODUCT,
}


def _subject_options(command: Command) -> Command:
    for name, kind in reversed(_KINDS_BY_OPTION.items()):
        help_text = f"Show the history of this {kind.noun}."
        command = click.option(f"--{name}", metavar="NAME", help=help_text)(command)
    return command


@click.command()
@click.argument("job", required=False)
@_subject_options
@click.option(
    "--kind",
    type=click.Choice([it.value for it in SubjectKind], case_sensitive=False),
    metavar="KIND",
    help=f"Show all subjects of one kind: {', '.join(SubjectKind)}.",
)
@click.option("--actor", metavar="NAME", help="Only what this token did, or `farm` by itself.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help="Show only the latest N, or all for 0. "
    f"Default: all of one subject, else {_SHOWN_WITHOUT_SUBJECT}.",
)
@json_option
def history(
    job: str | None,
    kind: str | None,
    actor: str | None,
    limit: int | None,
    as_json: bool,
    **names: str | None,
) -> None:
    """Show who did what, and when, the oldest first.

    It includes what the farm did by itself, and outlasts what has been deleted.

    \b
    Examples:
      sqi history 3f9a
      sqi history --worker render07
      sqi history --actor lighting --limit 200
    """
    given = {SubjectKind.JOB: job} | {_KINDS_BY_OPTION[key]: it for key, it in names.items()}
    subjects = [(its_kind, name) for its_kind, name in given.items() if name is not None]
    if len(subjects) > 1 or (subjects and kind not in (None, subjects[0][0])):
        options = ", ".join(f"--{name}" for name in _KINDS_BY_OPTION)
        raise click.UsageError(f"Give only one of JOB, {options} and --kind.")
    if limit is None:
        limit = 0 if subjects else _SHOWN_WITHOUT_SUBJECT
    client = connect()
    chosen = _filter_for(client, *subjects[0]) if subjects else _Subjects(kind)
    found = list(
        client.history(
            subject_kind=chosen.kind,
            subject_id=chosen.id,
            subject=chosen.name,
            actor=actor,
            limit=limit + 1 if limit else None,
        )
    )
    shown = found[: limit or None][::-1]
    if as_json:
        print_json(shown)
    elif shown:
        is_of_one = len({(it.subject_id, it.subject_name) for it in shown}) == 1
        _print_entries(shown, with_subjects=not (subjects and is_of_one))
    else:
        note("No entry matches." if actor or kind else "Nothing has been recorded.")
    if len(shown) < len(found):
        note(f"These are the latest {limit:,}; --limit shows more.")


class _Subjects(NamedTuple):
    kind: str | None
    id: str | None = None
    name: str | None = None


def _filter_for(client: "Client", kind: SubjectKind, typed: str) -> _Subjects:
    """The history knows what is gone, and the farm knows what has no entry yet."""
    if not typed.strip():
        raise click.UsageError(f"The {kind.noun} is empty. Give its name or id.")
    if kind is SubjectKind.JOB:
        with suppress(NotFoundError):  # its id wins over the name of another
            return _Subjects(kind, id=client.find_job(typed).id)
    if any(client.history(subject_kind=kind, subject=typed, limit=1)):
        return _Subjects(kind, name=typed)
    return _Subjects(kind, id=_find_id(client, kind, typed))


def _find_id(client: "Client", kind: SubjectKind, typed: str) -> str:
    finders: dict[SubjectKind, Callable[[str], Any]] = {
        SubjectKind.JOB: client.find_job,
        SubjectKind.WORKER: client.find_worker,
        SubjectKind.QUEUE: client.queues.find,
        SubjectKind.POOL: client.usage_pools.find,
        SubjectKind.TOKEN: client.find_token,
        SubjectKind.FARM: client.farms.find,
        SubjectKind.STORAGE_LOCATION: client.storage_locations.find,
        SubjectKind.PRODUCT: client.products.find,
    }
    found = finders[kind](typed)
    return str(found.name if kind is SubjectKind.PRODUCT else found.id)


def _print_entries(entries: list[HistoryEntry], *, with_subjects: bool) -> None:
    columns = [
        Column("TIME"),
        Column("WHO", shrinks=True),
        Column("SUBJECT", shrinks=True),
        Column("ACTION"),
        Column("DETAIL"),  # never cut: it may be the only record of an earlier value
    ]
    rows = [
        (
            wording.local_time(it.at),
            actor_label(it.actor, by_farm=it.by_farm),
            _subject_of(it) if with_subjects else None,
            it.action,
            it.detail,
        )
        for it in entries
    ]
    print_table(columns, rows)


def _subject_of(entry: HistoryEntry) -> str:
    if entry.subject_kind in (SubjectKind.JOB, SubjectKind.WORKER, SubjectKind.TOKEN):
        return f"{entry.subject_kind} {wording.short_id(entry.subject_id)} ({entry.subject_name})"
    return f"{entry.subject_kind.noun} {entry.subject_name}"
