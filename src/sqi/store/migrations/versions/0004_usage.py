"""What attempts used, sharing a worker, and attempts that wait on a worker behind another."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import sqlalchemy as sa
from alembic import op

from sqi.model.usage.periods import SHORTEST_S, place_of, share_out

revision = "0004"
down_revision = "0003"

_NAMES = ("project", "owner", "queue", "worker")
_FIGURES = (
    "attempts",
    "failed_attempts",
    "cpu_seconds",
    "reserved_core_seconds",
    "unmeasured_core_seconds",
    "lost_core_seconds",
    "gpu_seconds",
)
_ROWS_AT_ONCE = 20_000
_ENDED_ATTEMPTS = """
SELECT sequence, attempts.id, project, owner, queue_id, worker_name, allotment, outcome,
    attempts.started_at, ended_at
FROM attempts JOIN jobs ON jobs.id = job_id
WHERE ended_at IS NOT NULL AND message <> 'it never reached the worker' AND
"""

_Entry = dict[str, Any]  # as `provisional_usage` holds it


def upgrade() -> None:
    op.add_column("jobs", sa.Column("tasks_per_worker", sa.Text(), nullable=True))
    op.add_column("steps", sa.Column("measured", sa.Text(), nullable=False, server_default="{}"))
    op.add_column(
        "setbacks",
        sa.Column("exhausted_memory_mb", sa.Integer(), nullable=False, server_default="0"),
    )
    for column in (
        sa.Column("follows_id", sa.Text(), nullable=True),
        sa.Column("run_seconds", sa.Double(), nullable=True),
        sa.Column("cpu_seconds", sa.Double(), nullable=True),
        sa.Column("peak_memory_mb", sa.Integer(), nullable=True),
        sa.Column("peak_gpu_memory_mb", sa.Integer(), nullable=True),
        sa.Column("is_out_of_memory", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("provisional_usage", sa.Text(), nullable=False, server_default="null"),
    ):
        op.add_column("attempts", column)
    totals = op.create_table(
        "usage_totals",
        sa.Column("level", sa.Integer(), primary_key=True),
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("second", sa.Integer(), primary_key=True),
        sa.Column("names_hash", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.Text()) for name in _NAMES),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _FIGURES),
        sqlite_with_rowid=False,
    )
    _count_stored_attempts(op.get_bind(), totals)


def _count_stored_attempts(connection: sa.Connection, totals: sa.Table) -> None:
    """By what they reserved: nobody measured their use. The server rolls the rows up later."""
    queue_names, now = _queue_names(connection), time.time()
    numbers = count()  # in place of hashes, which only keep the rows of a period apart
    for rows in _pages_of_attempts(connection):
        sums: dict[tuple[bool, float, Any], defaultdict[str, float]] = {}
        for row in rows:
            entry = _entry_of(row, queue_names)
            is_end = True
            for length_s, start, share in share_out(row.started_at, row.ended_at, now):
                key = length_s > SHORTEST_S, start, entry["names"]
                its = sums.get(key) or sums.setdefault(key, defaultdict(float))
                reserved = share * entry["reserved_core_seconds"]
                its["attempts"] += is_end
                its["failed_attempts"] += is_end and entry["is_failure"]
                its["reserved_core_seconds"] += reserved
                its["unmeasured_core_seconds"] += reserved
                its["lost_core_seconds"] += reserved * entry["is_failure"]
                its["gpu_seconds"] += share * entry["gpu_seconds"]
                is_end = False
        new_rows = [
            {"level": int(is_long), "names_hash": next(numbers), "cpu_seconds": 0.0}
            | place_of(start)._asdict()
            | dict(zip(_NAMES, names, strict=True))
            | figures
            for (is_long, start, names), figures in sums.items()
        ]
        connection.execute(totals.insert(), new_rows)
    may_resume = sa.text(f"{_ENDED_ATTEMPTS} attempts.id IN (SELECT lost_attempt_id FROM setbacks)")
    for row in connection.execute(may_resume).all():
        connection.execute(
            sa.text("UPDATE attempts SET provisional_usage = :entry WHERE id = :id"),
            {"entry": json.dumps(_entry_of(row, queue_names)), "id": row.id},
        )


def _pages_of_attempts(connection: sa.Connection) -> Iterator[list[sa.Row[Any]]]:
    page = sa.text(f"{_ENDED_ATTEMPTS} sequence > :last ORDER BY sequence LIMIT {_ROWS_AT_ONCE}")
    last = -1
    while rows := list(connection.execute(page, {"last": last})):
        yield rows
        last = rows[-1].sequence


def _queue_names(connection: sa.Connection) -> dict[str, str]:
    def read(kind: str) -> list[dict[str, Any]]:
        query = sa.text("SELECT body FROM records WHERE kind = :kind")
        return [json.loads(body) for body in connection.scalars(query, {"kind": kind})]

    prefixes = {it["id"]: f"{it['name']}/" for it in read("farm") if it["id"] != "default"}
    return {it["id"]: prefixes.get(it["farm_id"], "") + it["name"] for it in read("queue")}


def _entry_of(row: Sequence[Any], queue_names: dict[str, str]) -> _Entry:
    _, _, project, owner, queue_id, worker, allotment, outcome, started_at, ended_at = row
    run_s = max(0.0, ended_at - started_at)
    cores, gpu_count = _reserved_by(allotment)
    return {
        "names": (project or None, owner, queue_names.get(queue_id, queue_id), worker),
        "started_at": started_at,
        "ended_at": ended_at,
        "reserved_core_seconds": cores * run_s,
        "gpu_seconds": gpu_count * run_s,
        "cpu_seconds": None,
        "is_failure": outcome in ("failed", "lost", "deferred"),
    }


@lru_cache(maxsize=1024)
def _reserved_by(allotment: str) -> tuple[float, int]:
    fields = json.loads(allotment)
    return fields["reserved"].get("amount.worker.vcpu", 0), len(fields.get("gpu_ids", ()))
