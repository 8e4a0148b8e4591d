"""Bringing the ended jobs that a batch needs back into memory, before it is applied."""

from sqi.scheduler import machine
from sqi.scheduler.graph.recall import (
    Batch,
    absent_other_jobs,
    absent_whole_jobs,
    rerun_job_ids,
)
from sqi.scheduler.state import SchedulerState
from sqi.store.database import Database
from sqi.store.load import find_dependent_ids, load_jobs, load_jobs_without_steps


def needs_recall(state: SchedulerState, batch: Batch) -> bool:
    return bool(batch) and bool(
        rerun_job_ids(batch)
        or absent_whole_jobs(state, batch, set())
        or absent_other_jobs(state, batch, set())
    )


def recall_jobs(database: Database, state: SchedulerState, batch: Batch, now: float) -> int:
    """Returns how many it has loaded."""
    count = len(state.jobs)
    rerun = rerun_job_ids(batch)
    dependent_ids = find_dependent_ids(database, rerun) if rerun else set()
    tried: set[str] = set()
    # Of most prerequisites only the status counts, and a job may have a thousand large ones.
    for find, load in (
        (absent_whole_jobs, load_jobs),
        (absent_other_jobs, load_jobs_without_steps),
    ):
        while absent := find(state, batch, dependent_ids) - tried:
            tried |= absent
            machine.restore(state, [], load(database, sorted(absent)), now)
    return len(state.jobs) - count
