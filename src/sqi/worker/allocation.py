"""When a worker's allocation ends, by `worker.time_limit` or by Slurm."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import psutil

logger = logging.getLogger(__name__)

_SLURM_END = "SLURM_JOB_END_TIME"  # Unix time; Slurm 22.05 does not set it
_MAX_MARGIN_S = 60.0
_LATEST_END = 1e11  # the most that the server takes
_CLOCK_POLL_S = 1.0  # the loop's timers miss a clock that is set, and a machine that sleeps


@dataclass(frozen=True)
class AllocationEnd:
    hand_back_at: float  # on the system's clock
    margin_s: float  # from then until the worker may be killed
    source: str

    async def wait(self) -> None:
        while (left_s := self.hand_back_at - time.time()) > 0:
            await asyncio.sleep(min(left_s, _CLOCK_POLL_S))


def process_started_at() -> float:
    now = time.time()
    try:
        return min(now, psutil.Process().create_time())
    except (psutil.Error, OSError):
        return now


def find_allocation_end(
    time_limit: timedelta, environ: Mapping[str, str], started_at: float
) -> AllocationEnd | None:
    ends = {"worker.time_limit": started_at + time_limit.total_seconds()} if time_limit else {}
    if text := environ.get(_SLURM_END, "").strip():
        if text.isdecimal() and float(text) > started_at:
            ends[_SLURM_END] = float(text)
        else:  # Slurm does not update it when a job is given more time
            logger.warning("ignoring %s=%s, which is not a Unix time to come", _SLURM_END, text)
    if not ends:
        return None
    source = min(ends, key=ends.__getitem__)
    end = min(ends[source], _LATEST_END)
    margin_s = min((end - started_at) / 4, _MAX_MARGIN_S)
    return AllocationEnd(end - margin_s, margin_s, source)
