"""Fair turns, by token, at something of which there are only a few."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqi.errors import ThrottledError
from sqi.server.runtime.requesters import requester, unless_client_leaves


class Turns:
    def __init__(self, noun: str, *, at_once: int, per_token: int, most_waiting: int) -> None:
        self._noun, self._at_once = noun, at_once
        self._per_token, self._most_waiting = per_token, most_waiting
        self._running: Counter[str] = Counter()
        # A token goes to the end each time that it gets a turn.
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Waits for a turn of the present requester's token, unless its client leaves."""
        token = requester.get().token_id
        if len(self._waiting.get(token, ())) >= self._most_waiting:
            raise ThrottledError(
                f"this token has {self._most_waiting} {self._noun} waiting; "
                "wait for their answers before you send more"
            )
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(token, deque()).append(turn)
        try:
            self._give_turns()
            await unless_client_leaves(turn)
            yield
        finally:
            if turn.done():
                self._running -= Counter([token])  # forgets a count of 0
            else:
                self._waiting[token].remove(turn)
                if not self._waiting[token]:
                    del self._waiting[token]
            self._give_turns()

    def _give_turns(self) -> None:
        while self._waiting and self._running.total() < self._at_once:
            token = min(self._waiting, key=self._running.__getitem__)
            if self._running[token] >= self._per_token:
                return
            turns = self._waiting.pop(token)
            turns.popleft().set_result(None)
            self._running[token] += 1
            if turns:
                self._waiting[token] = turns
