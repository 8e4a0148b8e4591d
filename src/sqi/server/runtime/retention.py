"""Removing old jobs with their logs, old history, and the detail of old usage."""

import asyncio
import logging
import time
from contextlib import suppress

from sqi.errors import ConflictError, NotFoundError, UnavailableError
from sqi.scheduler.events import JobDeleted
from sqi.server.runtime.backend import Backend
from sqi.store.history import prune_history
from sqi.store.queries import list_jobs_ended_before
from sqi.store.usage.roll_up import roll_up_usage

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 60.0
_JOBS_PER_QUERY = 100
_PRUNING_INTERVAL_S = 600.0
_PRUNING_PAUSE_S = 0.1  # in which a commit that has waited for the database gets it


async def remove_old_jobs(backend: Backend) -> None:
    """Runs until cancelled, unless jobs are kept for ever."""
    while keep_s := backend.config.retention.total_seconds():
        with suppress(UnavailableError):
            await _remove_ended_before(backend, time.time() - keep_s)
        await asyncio.sleep(min(_LONGEST_PAUSE_S, max(1.0, keep_s / 4)))


async def keep_tables_small(backend: Backend) -> None:
    """Runs until cancelled."""
    while True:
        for prune in (prune_history, roll_up_usage):
            with suppress(UnavailableError):
                steps = await backend.query(prune, time.time())
                while await asyncio.to_thread(next, steps, 0):
                    await asyncio.sleep(_PRUNING_PAUSE_S)
        await asyncio.sleep(_PRUNING_INTERVAL_S)


async def _remove_ended_before(backend: Backend, moment: float) -> None:
    while job_ids := await backend.query(list_jobs_ended_before, moment, _JOBS_PER_QUERY):
        # One at a time, so that no commit keeps the farm waiting for long.
        for job_id in job_ids:
            with suppress(ConflictError, NotFoundError):
                await backend.loop.ask(JobDeleted(job_id, only_if_ended_before=moment))
                await asyncio.to_thread(backend.logs.delete_job, job_id)
                backend.collector.is_wanted.set()
                logger.info("removed job %s, whose retention time is over", job_id)
