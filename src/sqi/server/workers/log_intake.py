"""Taking in the logs of running attempts, at a pace that the server can keep up."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from cachetools import TTLCache

from sqi.errors import UnavailableError
from sqi.model.task_ids import TaskKey
from sqi.protocol import link as wire
from sqi.protocol.api import LogReceipt
from sqi.scheduler.effects import Effect
from sqi.scheduler.entities import Attempt
from sqi.scheduler.lifecycle.held_attempts import find_held
from sqi.scheduler.state import SchedulerState
from sqi.server.workers.links import Link, Links
from sqi.server.workers.logs import LogFiles

_UPLOADS_PER_S = 100  # if every running task prints all the time
_LONGEST_PAUSE_S = 60.0
_WRITER_COUNT = 8
_MOST_WATCHED = 50
_WATCHED_FOR_S = 2 * _LONGEST_PAUSE_S


class LogIntake:
    def __init__(
        self, files: LogFiles, links: Links, on_append: Callable[[TaskKey, int], None]
    ) -> None:
        self._files, self._links, self._on_append = files, links, on_append
        # Threads of its own, so that a slow log folder holds up no reading of the database.
        self._writers = ThreadPoolExecutor(_WRITER_COUNT, thread_name_prefix="logs")
        self._state: SchedulerState | None = None
        self._watched: TTLCache[str, None] = TTLCache(_MOST_WATCHED, _WATCHED_FOR_S)
        self._storing: dict[str, asyncio.Task[None]] = {}

    def state_loaded(self, state: SchedulerState) -> None:
        self._state = state

    def state_discarded(self) -> None:
        self._state = None

    async def committed(self, effects: list[Effect]) -> None:
        pass

    def note_reader(self, worker_id: str, attempt_id: str) -> None:
        """Somebody is reading this log, so lift its upload delay for a while."""
        if attempt_id not in self._watched:
            self._links.send(worker_id, wire.LogWanted(attempt_id))
        self._watched[attempt_id] = None

    async def append(
        self, task: TaskKey, task_count: int, attempt_id: str, offset: int, content: bytes
    ) -> LogReceipt:
        stored_bytes = await asyncio.get_running_loop().run_in_executor(
            self._writers, self._files.append, task.job_id, attempt_id, offset, content
        )
        self._on_append(task, task_count)
        return LogReceipt(stored_bytes=stored_bytes, pause_s=self._pause_s(attempt_id))

    def find_attempt(self, link: Link, attempt_id: str) -> Attempt | None:
        """The worker's attempt, if its output may come on the link."""
        if not (worker := self._state.workers.get(link.worker_id) if self._state else None):
            return None
        # A held attempt may have started, and printed, before the result that lets it is known.
        attempt = worker.attempts.get(attempt_id) or find_held(worker, attempt_id)
        # One that is being stopped may belong to a job that is deleted.
        return None if attempt is None or attempt.stopping else attempt

    def take_piece(self, link: Link, piece: wire.LogPiece) -> None:
        """Store a piece of log in the background, so that a slow disk delays no heartbeat."""
        attempt = self.find_attempt(link, piece.attempt_id)
        if attempt is None or attempt.id in self._storing:
            link.send(wire.LogStored(piece.attempt_id))
        else:
            storing = self._store(link, attempt.task_key, attempt.task_count, piece)
            self._storing[attempt.id] = asyncio.create_task(storing)

    async def _store(
        self, link: Link, task: TaskKey, task_count: int, piece: wire.LogPiece
    ) -> None:
        attempt_id = piece.attempt_id
        answer = wire.LogStored(attempt_id)
        try:
            with suppress(UnavailableError):
                got = await self.append(task, task_count, attempt_id, piece.offset, piece.content)
                answer = wire.LogStored(attempt_id, got.stored_bytes, got.pause_s)
        finally:
            del self._storing[attempt_id]
            link.send(answer)

    def _pause_s(self, attempt_id: str) -> float:
        if self._state is None or attempt_id in self._watched:
            return wire.SHORTEST_LOG_PAUSE_S
        running_count = self._state.running_by_farm.total()
        return min(_LONGEST_PAUSE_S, max(wire.SHORTEST_LOG_PAUSE_S, running_count / _UPLOADS_PER_S))
