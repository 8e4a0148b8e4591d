"""Copying a database that is in use."""

import sqlite3
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from sqi.errors import SqiError


def copy_database(source: Path, copy: Path) -> None:
    """Write the state at one commit to a new, private file. Writers do not wait meanwhile."""
    copy.touch(mode=0o600, exist_ok=False)
    try:
        with (
            closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as reader,
            closing(sqlite3.connect(copy)) as writer,
        ):
            reader.backup(writer)  # in one step, which is one read transaction
            (verdict,) = writer.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        raise SqiError(
            f"cannot copy {source}: {error}; check the room and permissions at the destination"
        ) from None
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        cause = " ".join(verdict.split())
        raise SqiError(f"{source} is damaged ({cause}); keep your earlier backups, and restore one")


def attempts_in(copy: Path) -> Generator[tuple[str, str], None, None]:
    """The job id and the id of every attempt."""
    with closing(sqlite3.connect(f"{copy.resolve().as_uri()}?immutable=1", uri=True)) as reader:
        yield from reader.execute("SELECT job_id, id FROM attempts")


def previews_in(copy: Path) -> Generator[tuple[str, str], None, None]:
    """The job id and the id of every preview."""
    with closing(sqlite3.connect(f"{copy.resolve().as_uri()}?immutable=1", uri=True)) as reader:
        yield from reader.execute("SELECT job_id, id FROM previews")


def packs_in(copy: Path) -> list[tuple[str, int]] | None:
    """The id and the size of every pack that has chunks. None if there is no pack at all."""
    query = "SELECT id, size_bytes FROM packs WHERE id IN (SELECT pack_id FROM chunks)"
    with closing(sqlite3.connect(f"{copy.resolve().as_uri()}?immutable=1", uri=True)) as reader:
        # A server of an earlier version may be running on it.
        has_packs = reader.execute("SELECT 1 FROM sqlite_master WHERE name = 'packs'").fetchone()
        has_packs = has_packs and reader.execute("SELECT 1 FROM packs").fetchone()
        return reader.execute(query).fetchall() if has_packs else None
