"""Taking in the previews that come on a worker's link, where they cost a fraction of a request."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sqi.errors import SqiError
from sqi.model.task_ids import TaskKey
from sqi.protocol import link as wire
from sqi.scheduler.entities import Attempt
from sqi.server.workers.links import Link


class PreviewIntake:
    def __init__(
        self,
        find_attempt: Callable[[Link, str], Attempt | None],
        keep: Callable[[TaskKey, int, str, str, bytes], Awaitable[None]],
    ) -> None:
        self._find_attempt = find_attempt
        self._keep = keep
        self._storing: dict[str, asyncio.Task[None]] = {}

    def take_piece(self, link: Link, piece: wire.PreviewPiece) -> None:
        """Only of an attempt that goes on, which is so its task's last. The route judges others."""
        attempt = self._find_attempt(link, piece.attempt_id)
        if attempt is None or attempt.id in self._storing:
            link.send(wire.PreviewStored(piece.attempt_id))
        else:
            storing = self._store(link, attempt.task_key, attempt.task_count, piece)
            self._storing[attempt.id] = asyncio.create_task(storing)

    async def _store(
        self, link: Link, task: TaskKey, task_count: int, piece: wire.PreviewPiece
    ) -> None:
        is_stored, preview_id = False, f"{piece.attempt_id}-{piece.number}"
        try:
            with suppress(SqiError):
                await self._keep(task, task_count, preview_id, piece.name, piece.jpeg)
                is_stored = True
        finally:
            del self._storing[piece.attempt_id]
            link.send(wire.PreviewStored(piece.attempt_id, is_stored))
