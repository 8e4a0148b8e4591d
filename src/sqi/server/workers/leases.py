"""Noticing that a worker has gone silent. Leases live in memory, on the monotonic clock."""

import asyncio
import time
from collections.abc import Callable

_SWEEPS_PER_TIMEOUT = 20
_LONGEST_SWEEP_INTERVAL_S = 1.0


class Leases:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._renewed_at_s: dict[str, float] = {}

    def renew(self, worker_id: str) -> None:
        self._renewed_at_s[worker_id] = time.monotonic()

    def lasts(self, worker_id: str) -> bool:
        return worker_id in self._renewed_at_s

    def clear(self) -> None:
        self._renewed_at_s.clear()

    async def watch(self, on_expiry: Callable[[str], None]) -> None:
        interval_s = min(_LONGEST_SWEEP_INTERVAL_S, self._timeout_s / _SWEEPS_PER_TIMEOUT)
        while True:
            asleep_at_s = time.monotonic()
            await asyncio.sleep(interval_s)
            now_s = time.monotonic()
            if now_s - asleep_at_s > self._timeout_s / 3:
                # The server itself stood still, so that silence says nothing about the workers.
                self._renewed_at_s = dict.fromkeys(self._renewed_at_s, now_s)
            too_old_s = now_s - self._timeout_s
            for worker_id in [key for key, at_s in self._renewed_at_s.items() if at_s < too_old_s]:
                del self._renewed_at_s[worker_id]
                on_expiry(worker_id)
