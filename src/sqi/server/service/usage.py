"""Reports of what the farm's work has used."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqi.model.usage.query import UsageQuery, parse_query
from sqi.protocol.usage import UsageReport, UsageRow
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service.summaries import reused
from sqi.store.database import Database
from sqi.store.schema import USAGE_FIGURES
from sqi.store.usage.sums import sum_usage


async def get_usage(
    backend: Backend, caller: Principal, by: Iterable[str], since: str, until: str
) -> UsageReport:
    return await backend.query(make_report, _allowed_query(caller, by, since, until))


async def get_usage_csv(
    backend: Backend, caller: Principal, by: Iterable[str], since: str, until: str
) -> str:
    return await asyncio.to_thread((await get_usage(backend, caller, by, since, until)).to_csv)


async def get_top_usage(
    backend: Backend, caller: Principal, by: Iterable[str], since: str, until: str, count: int
) -> tuple[UsageReport, int]:
    """For a page, which asks again and again: the latest or largest items, and the count of all."""
    query = _allowed_query(caller, by, since, until)

    def make_top(database: Database) -> tuple[UsageReport, int]:
        report = make_report(database, query)
        latest_first = sorted(report.items, key=lambda it: it.day or "", reverse=True)
        return replace(report, items=latest_first[:count]), len(report.items)

    return await reused(backend, (query, count), lambda it: it.query(make_top))


def make_report(database: Database, query: UsageQuery) -> UsageReport:
    items, totals = [], dict.fromkeys(USAGE_FIGURES, 0.0)
    for sums in sum_usage(database, query):
        items.append(_row(sums, query.keys))
        for name in USAGE_FIGURES:
            totals[name] += sums[name]
    return UsageReport(
        since=_local(query.since),
        until=_local(query.until),
        time_zone=time.localtime().tm_zone,
        by=list(query.keys),
        items=items,
        total=_row(totals, ()),
    )


def _allowed_query(caller: Principal, by: Iterable[str], since: str, until: str) -> UsageQuery:
    authorize(caller, Permission.READ_ALL_JOBS)
    return parse_query(by, since, until, time.time())


def _local(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).astimezone()


def _row(sums: Mapping[str, Any], keys: Iterable[str]) -> UsageRow:
    def seconds(name: str) -> float:
        return max(0.0, round(float(sums[name]), 3))

    reserved, unmeasured = seconds("reserved_core_seconds"), seconds("unmeasured_core_seconds")
    cpu, lost, measured = (
        seconds("cpu_seconds"),
        seconds("lost_core_seconds"),
        reserved - unmeasured,
    )
    is_unknown = unmeasured > 0 and measured <= 0 and not cpu
    return UsageRow(
        **{key: sums[key] for key in keys},
        cpu_seconds=None if is_unknown else cpu,
        reserved_core_seconds=reserved,
        unmeasured_core_seconds=unmeasured,
        lost_core_seconds=lost,
        gpu_seconds=seconds("gpu_seconds"),
        used_share=round(cpu / measured, 4) if measured > 0 else None,
        lost_share=round(lost / reserved, 4) if reserved else 0.0,
        attempts=round(sums["attempts"]),
        failed_attempts=round(sums["failed_attempts"]),
    )
