"""A leader's term: the time in which one server schedules. On SQLite there is a single one."""

import asyncio
from collections.abc import Callable, Coroutine

from sqi.server.runtime.backend import Backend
from sqi.server.runtime.garbage import collect_garbage
from sqi.server.runtime.retention import keep_tables_small, remove_old_jobs


async def load_term(backend: Backend) -> None:
    await backend.tokens.load()
    await backend.feed.reserve_seqs()
    await backend.loop.load()


async def run_term(
    backend: Backend, *services: Callable[[Backend], Coroutine[None, None, None]]
) -> None:
    """Run the loop, its background tasks and those of the service layer until cancelled."""
    async with asyncio.TaskGroup() as group:
        group.create_task(backend.loop.run())
        group.create_task(backend.links.watch_leases())
        group.create_task(backend.feed.keep_seqs_reserved())
        group.create_task(backend.webhook.deliver())
        group.create_task(backend.notifier.deliver())
        group.create_task(remove_old_jobs(backend))
        group.create_task(keep_tables_small(backend))
        group.create_task(backend.collector.run())
        group.create_task(collect_garbage())
        for service in services:
            group.create_task(service(backend))
