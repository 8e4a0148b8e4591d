"""Reading and pruning the history. An entry is written in the transaction of its change."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from msgspec.structs import asdict

from sqi.errors import BadRequestError
from sqi.formatting import some_of
from sqi.model import history as limits
from sqi.model.history import HistoryEntry, HistoryFilter, SubjectKind, name_key_of
from sqi.model.listing import PageRequest
from sqi.store.database import Database
from sqi.store.queries import count_rows
from sqi.store.schema import history

Condition = sa.ColumnElement[bool]

_ROWS_DELETED_AT_ONCE = 500
_CANDIDATES_SHOWN = 3
_FIELDS = [history.c[name] for name in HistoryEntry.__struct_fields__]
# As expressions they fit no index. Without statistics, SQLite might prefer theirs to a subject's.
_KIND_UNINDEXED = sa.cast(history.c.subject_kind, sa.Text)
_ACTOR_UNINDEXED = sa.cast(history.c.actor, history.c.actor.type)


@dataclass(frozen=True, slots=True)
class StoredEntry:
    id: int
    entry: HistoryEntry


def add_entry(connection: sa.Connection, entry: HistoryEntry) -> None:
    connection.execute(sa.insert(history), asdict(entry) | {"name_key": entry.name_key})


def list_entries(
    database: Database, wanted: HistoryFilter, paging: PageRequest
) -> tuple[list[StoredEntry], int]:
    """One page in the order of writing, and how many entries match in all."""
    # The sum keeps PostgreSQL from walking the whole history in search of a subject's few entries.
    key = history.c.sequence + 0 if wanted.has_subject else history.c.sequence
    order = key.desc() if paging.descending else key.asc()
    with database.reading() as connection:
        conditions = _conditions(connection, wanted)
        # Only the page's own rows are read; those before it are skipped in an index.
        page = sa.select(history.c.sequence).where(*conditions).order_by(order)
        sequences = list(connection.scalars(page.limit(paging.limit).offset(paging.offset)))
        rows = sa.select(history.c.sequence, *_FIELDS).where(history.c.sequence.in_(sequences))
        entries = [
            StoredEntry(row.sequence, HistoryEntry(**{it.name: row._mapping[it] for it in _FIELDS}))
            for row in connection.execute(rows.order_by(order))
        ]
        return entries, count_rows(connection, history, *conditions)


def _conditions(connection: sa.Connection, wanted: HistoryFilter) -> list[Condition]:
    kind = _KIND_UNINDEXED if wanted.has_subject else history.c.subject_kind
    actor = _ACTOR_UNINDEXED if wanted.has_subject else history.c.actor
    conditions: list[Condition] = []
    if wanted.subject_kind:
        conditions.append(kind == wanted.subject_kind.value)
    elif not wanted.with_tokens:
        conditions.append(kind != SubjectKind.TOKEN.value)
    if wanted.subject:
        conditions.append(_of_subject(connection, wanted.subject, *conditions))
    if wanted.subject_id:
        conditions.append(history.c.subject_id == wanted.subject_id)
    if wanted.actors:
        conditions.append(actor.in_(wanted.actors))
    if wanted.by_farm is not None:
        conditions.append(actor.is_(None) if wanted.by_farm else actor.is_not(None))
    if wanted.before_id is not None:
        conditions.append(history.c.sequence < wanted.before_id)
    return conditions


def _of_subject(connection: sa.Connection, typed: str, *of_kind: Condition) -> Condition:
    """A whole id wins over a name, and a name over the start of an id.

    A name stands for all that have had it, such as a queue that was deleted and made again.
    """
    subject_id, start = history.c.subject_id, name_key_of(typed)
    ids = sa.select(subject_id).where(*of_kind)
    if connection.scalar(ids.where(subject_id == typed).limit(1)):
        return subject_id == typed
    named = ids.where(history.c.name_key == start)
    if connection.scalar(named.limit(1)):
        return subject_id.in_(named.correlate(None))
    # The range is for the index. Ids are hexadecimal, so in any collation they end before a z.
    begun = subject_id.between(start, f"{start}z"), subject_id.startswith(start, autoescape=True)
    first_ones = ids.where(*begun).distinct().order_by(subject_id).limit(_CANDIDATES_SHOWN)
    found = list(connection.scalars(first_ones))
    if len(found) > 1:
        raise BadRequestError(
            f"several ids start with {typed!r}, such as {some_of(found)}; give more of it"
        )
    return subject_id.in_(found)


def prune_history(database: Database, now: float) -> Iterator[int]:
    """Delete what is past the limits. Each step is one short transaction, and gives its count."""
    yield from _delete_older_than(database, now - limits.KEPT_DAYS * 24 * 3600)
    # Subjects come first, so that one with too many entries costs no other subject any.
    for subject_id in _values_beyond(database, history.c.subject_id, limits.KEPT_PER_SUBJECT):
        of_subject = history.c.subject_id == subject_id
        for share in (_ACTOR_UNINDEXED.is_(None), _ACTOR_UNINDEXED.is_not(None)):
            yield from _keep_latest(database, limits.KEPT_PER_SUBJECT, of_subject & share)
    for kind in _values_beyond(database, history.c.subject_kind, limits.KEPT_PER_KIND):
        of_kind = history.c.subject_kind == kind
        for share in (_ACTOR_UNINDEXED.is_(None), _ACTOR_UNINDEXED.is_not(None)):
            yield from _keep_latest(database, limits.KEPT_PER_KIND, of_kind & share)


def _delete_older_than(database: Database, moment: float) -> Iterator[int]:
    oldest = sa.select(history.c.sequence, history.c.at).order_by(history.c.sequence)
    while True:
        with database.reading() as connection:
            rows = connection.execute(oldest.limit(_ROWS_DELETED_AT_ONCE)).all()
        if not (sequences := [row.sequence for row in rows if row.at < moment]):
            return
        yield _delete(database, sequences)


def _values_beyond(database: Database, column: sa.Column[str], count: int) -> list[str]:
    with database.reading() as connection:
        crowded = sa.select(column).group_by(column).having(sa.func.count() > count)
        return list(connection.scalars(crowded))


def _keep_latest(database: Database, count: int, among: Condition) -> Iterator[int]:
    sequences = sa.select(history.c.sequence).where(among)
    with database.reading() as connection:
        newest_first = sequences.order_by(history.c.sequence.desc())
        last = connection.scalar(newest_first.offset(count).limit(1))
    first = 0
    while last is not None:
        surplus = sequences.where(history.c.sequence.between(first, last))
        with database.reading() as connection:
            oldest = surplus.order_by(history.c.sequence).limit(_ROWS_DELETED_AT_ONCE)
            found = list(connection.scalars(oldest))
        if not found:
            return
        first = found[-1]
        yield _delete(database, found)


def _delete(database: Database, sequences: list[int]) -> int:
    with database.writing() as connection:
        connection.execute(sa.delete(history).where(history.c.sequence.in_(sequences)))
    return len(sequences)
