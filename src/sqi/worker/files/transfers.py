"""Runs the transfers of an attempt in threads, and tells the agent how they go."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec.structs import replace

from sqi.errors import NotFoundError, SqiError
from sqi.files.channel import Channel, StoppedError
from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished, Progress
from sqi.worker.deadline import Deadline
from sqi.worker.files.copies import Copies, Copy
from sqi.worker.files.server_access import ServerAccess
from sqi.worker.files.staging import Staging
from sqi.worker.files.storing import Storing, for_submitter

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_REPORT_INTERVAL_S = 0.25
_TIDY_INTERVAL_S = 2.0
_MOST_THREADS = 1024  # each running task may need one, and none should wait for another's


class Transfers:
    """What all of a worker's attempts share."""

    def __init__(self, copies: Copies, server: ServerAccess) -> None:
        self.copies = copies
        self.server = server
        self.threads = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="transfer")
        self.has_idle_copies = asyncio.Event()

    async def keep_tidy(self) -> None:
        while True:
            self.has_idle_copies.clear()
            if not await asyncio.to_thread(self.copies.tidy):
                await self.has_idle_copies.wait()
            await asyncio.sleep(_TIDY_INTERVAL_S)

    async def close(self) -> None:
        self.server.close()
        self.threads.shutdown(wait=False)
        await asyncio.to_thread(self.copies.remove_idle, 0)


class AttemptFiles:
    """One attempt's use of a copy, from its assignment until the server has its result."""

    def __init__(
        self, transfers: Transfers, assign: Assign, on_progress: Callable[[Progress], None]
    ) -> None:
        self.transfer_s = 0.0
        self._transfers = transfers
        self._assign = assign
        self._on_progress = on_progress
        self._channel = Channel(transfers.server, math.inf, self._on_outage)
        self._copy: Copy | None = None
        self._status = ""
        self._is_stopped = asyncio.Event()
        self._work: asyncio.Future[Any] | None = None

    async def fetch(self, prolong_session: Callable[[str], bool]) -> Assign | Finished:
        """What to run, or why not. `prolong_session` gets the copy's last attempt."""
        assign, copies = self._assign, self._transfers.copies
        copy = self._copy = copies.take(assign.job_id)
        if not (copy.step_id == assign.step_id and prolong_session(copy.last_attempt_id)):
            copy.step_id, copy.of_session = "", set()
        copy.last_attempt_id = assign.attempt_id
        staging = Staging(copies, copy, assign, self._channel, self._set_status)
        try:
            rules = await self._in_thread(staging.run, "Fetching the job's files")
        except Exception as error:
            ending = Finished(assign.attempt_id, Outcome.FAILED)
            return self._failed(ending, "the job's files could not be fetched", error)
        self._on_progress(Progress(assign.attempt_id))
        return replace(assign, path_rules=rules)

    async def store(self, result: Finished) -> Finished:
        """The result, once what it lists is stored."""
        assert self._copy is not None
        if result.outcome not in (Outcome.SUCCEEDED, Outcome.FAILED, Outcome.DEFERRED):
            return for_submitter(self._copy, result, are_stored=False)
        storing = Storing(self._copy, self._assign, self._channel, self._set_status)
        try:
            return await self._in_thread(lambda: storing.run(result), "Storing the outputs")
        except Exception as error:
            if result.outcome is Outcome.SUCCEEDED:
                return self._failed(result, "the outputs could not be stored", error)
            return for_submitter(self._copy, result, are_stored=False)

    def stop(self) -> None:
        self._channel.stop.set()
        self._is_stopped.set()

    def release(self) -> None:
        copy, self._copy = self._copy, None

        def release_now(_: object = None) -> None:
            if copy:
                self._transfers.copies.release(copy)
                self._transfers.has_idle_copies.set()

        if self._work and not self._work.done():  # it was stopped, and has yet to notice
            self._work.add_done_callback(release_now)
        else:
            release_now()

    async def _in_thread(self, work: Callable[[], Result], status: str) -> Result:
        if self._is_stopped.is_set():
            raise StoppedError
        self._status, started_s, next_report = status, time.monotonic(), Deadline()
        told = ""

        def report() -> None:
            nonlocal told
            next_report.set(_REPORT_INTERVAL_S, report)
            if (status := self._status) != told:
                told = status
                self._on_progress(Progress(self._assign.attempt_id, None, status, True))

        going = asyncio.wrap_future(self._transfers.threads.submit(work))
        self._work = going
        going.add_done_callback(lambda it: it.cancelled() or it.exception())  # if nobody waits
        stopped: asyncio.Future[Any] = asyncio.ensure_future(self._is_stopped.wait())
        report()
        try:
            await asyncio.wait([going, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            next_report.close()
            self.transfer_s += time.monotonic() - started_s
        if self._is_stopped.is_set():
            raise StoppedError
        return going.result()

    def _failed(self, result: Finished, what: str, error: Exception) -> Finished:
        assert self._copy is not None
        self._copy.step_id = ""
        outcome, cause = Outcome.FAILED, str(error)
        if isinstance(error, StoppedError):
            outcome, cause = Outcome.CANCELED, "the task was stopped"
        elif isinstance(error, NotFoundError):  # the server has given the attempt up
            outcome = Outcome.RETURNED
        elif isinstance(error, OSError):
            cause = ": ".join(str(it) for it in (error.filename, error.strerror) if it)
        elif not isinstance(error, SqiError):
            logger.error("%s", what, exc_info=error)
        ending = replace(result, outcome=outcome, message=f"{what}: {cause}", session_is_open=False)
        return for_submitter(self._copy, ending, are_stored=False)

    def _set_status(self, status: str) -> None:
        self._status = status or self._status

    def _on_outage(self, cause: str) -> None:
        self._status = f"Waiting to move files: {cause}"
