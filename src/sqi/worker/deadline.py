"""A timer that costs almost nothing to move, for deadlines that change with every task."""

import asyncio
from collections.abc import Callable


class Deadline:
    """The loop's timer is made again only to bring it forward. If it is early, it waits on."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._callback: Callable[[], None] | None = None
        self._due_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0

    @property
    def is_set(self) -> bool:
        return self._callback is not None

    def set(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Replaces whatever was set before."""
        self._callback, self._due_at = callback, self._loop.time() + delay_s
        if self._timer is None or self._due_at < self._timer_at:
            self._start_timer()

    def set_at_latest(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Like `set`, unless it is due sooner already."""
        if self._callback is None or self._loop.time() + delay_s < self._due_at:
            self.set(delay_s, callback)

    def clear(self) -> None:
        self._callback = None

    def close(self) -> None:
        """Like `clear`, and leaves nothing in the loop."""
        self._callback = None
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at = self._due_at
        self._timer = self._loop.call_at(self._due_at, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        if self._callback is None:
            return
        if self._due_at > self._timer_at:
            self._start_timer()
        else:
            callback, self._callback = self._callback, None
            callback()
