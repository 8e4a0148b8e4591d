"""The loop that drives the scheduler.

It applies a batch of events, commits their changes in one transaction, and only then answers
callers and sends to workers. If anything fails in between, memory may be ahead of the database,
so it is discarded and loaded again. The farm can then be read but not changed, until a trial write
succeeds; after that, workers reconcile as they do after a restart.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeVar

from sqi.backoff import backoff_s
from sqi.errors import SqiError, UnavailableError
from sqi.model.job_warnings import JobWarning
from sqi.scheduler import machine
from sqi.scheduler.effects import Effect, Notice, Send, WarningsChanged
from sqi.scheduler.entities import Job
from sqi.scheduler.events import Event, LinkEvent, Tick
from sqi.scheduler.lifecycle.clock import follow_clock_step
from sqi.scheduler.lifecycle.records import provide_defaults
from sqi.scheduler.state import Policy, SchedulerState
from sqi.server.runtime.clock import ClockWatch
from sqi.server.runtime.large_work import has_large_event
from sqi.server.runtime.recall import needs_recall, recall_jobs
from sqi.server.runtime.requesters import requester
from sqi.store.commit import commit
from sqi.store.database import Database
from sqi.store.load import load_state
from sqi.store.trial_write import try_writing
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

_MAX_BATCH_EVENTS = 1000
_MOST_GATHERING_ROUNDS = 8
_TURNS_FROM_SOCKET_TO_LOOP = 3
_SHORTEST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 4.0
_REPEAT_WINDOW_S = 30.0

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Listener(Protocol):
    def state_loaded(self, state: SchedulerState) -> None:
        """Called with the loaded state at start-up, and again after a failed commit."""
        return

    def state_discarded(self) -> None:
        """A commit has failed."""
        return

    async def committed(self, effects: list[Effect], /) -> None:
        """The effects of a batch, whose changes are now on the disk."""


@dataclass(slots=True)
class _Request:
    event: Event[object]
    answer: asyncio.Future[Any] | None
    actor: str | None = None
    outcome: object = None


class SchedulerLoop:
    def __init__(self, database: Database, policy: Policy) -> None:
        self.listeners: list[Listener] = []
        self.note_commit_time: Callable[[float], None] = lambda _seconds: None
        self._database = database
        self._policy = policy
        self._state: SchedulerState | None = None
        self._fault: str | None = "the server is starting"
        self._clock = ClockWatch()
        self._throttled_log = ThrottledLog(logger)
        self._repeat_count = 0
        self._resumed_at_s = -_REPEAT_WINDOW_S
        self._requests: list[_Request] = []
        self._woken = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._between_batches = asyncio.Lock()
        # A thread of its own, so that slow reads never delay a commit.
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="commit")

    @property
    def is_ready(self) -> bool:
        return self._fault is None

    def require_ready(self) -> None:
        if not self.is_ready:
            raise UnavailableError(f"the farm cannot be changed just now: {self._fault}")

    def post(self, event: Event[object]) -> None:
        """Queue an event whose sender will repeat it if it is lost."""
        if self.is_ready:
            self._requests.append(_Request(event, None))
            self._woken.set()

    async def ask(self, event: Event[Result]) -> Result:
        """Apply an event, and return its answer once it is committed."""
        self.require_ready()
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._requests.append(_Request(event, answer, requester.get().name))
        self._woken.set()
        return await answer

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[SchedulerState]:
        """The state as committed. Scheduling waits meanwhile, so do not await in the block."""
        if self._clock.has_stepped:  # a batch moves the waits that the reader is about to measure
            with suppress(UnavailableError):
                await self.ask(Tick())
        async with self._between_batches:
            yield self._loaded_state()

    async def load(self) -> None:
        await self._read_state()
        self._fault = None
        self._woken.set()
        for listener in self.listeners:
            listener.state_loaded(self._loaded_state())

    async def run(self) -> None:
        try:
            while True:
                await self._woken.wait()
                await self._gather()
                async with self._between_batches:
                    await self._run_batch()
                    if not self.is_ready:
                        with suppress(UnavailableError):  # readers wait for this, and miss nothing
                            await self._read_state()
                if not self.is_ready:
                    await self._recover()
        finally:
            self._writer.shutdown(wait=False)  # it may hang on a database that has gone

    async def _gather(self) -> None:
        """Yield so that the last batch is sent and new events arrive, to share one commit."""
        for _ in range(_MOST_GATHERING_ROUNDS):
            count = len(self._requests)
            for _ in range(_TURNS_FROM_SOCKET_TO_LOOP):
                await asyncio.sleep(0)
            if not count < len(self._requests) < _MAX_BATCH_EVENTS:
                return

    async def _read_state(self) -> None:
        stored = await self._in_writer(load_state, self._database)
        state = SchedulerState(
            self._policy, attempt_id_prefix=secrets.token_hex(8), catalog=stored.catalog
        )
        state.fleets = {it.name: it for it in stored.fleets}
        now, _ = self._clock.read()
        machine.restore(state, stored.workers, stored.jobs, now)
        provide_defaults(state, now)
        self._state = state

    async def _run_batch(self) -> None:
        batch, self._requests = (
            self._requests[:_MAX_BATCH_EVENTS],
            self._requests[_MAX_BATCH_EVENTS:],
        )
        if not self._requests:
            self._woken.clear()
        try:
            state = self._loaded_state()
            asked = [it.event for it in batch if not isinstance(it.event, LinkEvent)]
            if needs_recall(state, asked):
                await self._in_writer(recall_jobs, self._database, state, asked, time.time())
            apply = partial(_apply, state, batch, self._clock)
            # In a thread, so that heartbeats are still answered. The lock keeps readers away.
            is_large = has_large_event(state, asked)
            effects = await self._in_writer(apply) if is_large else apply()
            if changes := [it for it in effects if not isinstance(it, (Send, Notice))]:
                began_s = time.perf_counter()
                warnings = await self._in_writer(commit, self._database, changes)
                self.note_commit_time(time.perf_counter() - began_s)
                effects += _take_warnings(warnings)
            # First, so that a worker gets its task before the submitter's answer is built.
            for listener in self.listeners:
                await listener.committed(effects)
            for request in batch:
                _answer(request, request.outcome)
            self._wake_at(machine.next_timer_at(state))
        except Exception as error:
            self._discard(error, batch)

    def _discard(self, error: Exception, batch: list[_Request]) -> None:
        self._note_fault(error)
        self._state = None
        for request in batch + self._requests:
            _answer(request, UnavailableError(f"this could not be confirmed: {self._fault}"))
        self._requests = []
        for listener in self.listeners:
            listener.state_discarded()

    def _note_fault(self, error: Exception) -> None:
        is_expected = isinstance(error, SqiError)
        self._fault = str(error) if is_expected else "an internal error, which the server logged"
        self._throttled_log.error(
            f"the farm cannot be changed until a write succeeds again: {self._fault}",
            None if is_expected else error,
        )

    async def _recover(self) -> None:
        # A fault that the trial write misses must not drop every link several times a second.
        is_repeat = time.monotonic() - self._resumed_at_s < _REPEAT_WINDOW_S
        self._repeat_count = self._repeat_count + 1 if is_repeat else 0
        while not self.is_ready:
            await asyncio.sleep(backoff_s(self._repeat_count, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S))
            try:
                await self._in_writer(try_writing, self._database)
                # Again, because a commit that reported failure may have reached the disk.
                await self.load()
            except UnavailableError as error:
                self._note_fault(error)
        self._resumed_at_s = time.monotonic()
        logger.info("the farm can be changed again")

    def _loaded_state(self) -> SchedulerState:
        if self._state is None:
            raise UnavailableError(f"the farm is not available just now: {self._fault}")
        return self._state

    def _wake_at(self, moment: float | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if moment is not None:
            delay_s = self._clock.seconds_until(moment)
            self._timer = asyncio.get_running_loop().call_later(delay_s, self._woken.set)

    async def _in_writer(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await asyncio.wrap_future(self._writer.submit(work, *args, **kwargs))


def _apply(state: SchedulerState, batch: list[_Request], clock: ClockWatch) -> list[Effect]:
    now, step_s = clock.read()
    if step_s:
        way = "forward" if step_s > 0 else "back"
        logger.warning("the clock was set %s by %.0f s; waits keep their length", way, abs(step_s))
        follow_clock_step(state, step_s)
    for request in batch:
        try:
            request.outcome = machine.apply(state, request.event, now, request.actor)
        except SqiError as refusal:
            request.outcome = refusal
    return machine.conclude(state, now)


def _take_warnings(committed: dict[Job, tuple[JobWarning, ...]]) -> list[Effect]:
    """A warning that only spreads to more frames is no news, or each task would make an event."""
    notices: list[Effect] = []
    for job, warnings in committed.items():
        if {(it.kind, it.message) for it in warnings} != {
            (it.kind, it.message) for it in job.warnings
        }:
            notices.append(WarningsChanged(job))
        job.warnings = warnings
    return notices


def _answer(request: _Request, outcome: object) -> None:
    if request.answer is None or request.answer.done():
        return
    if isinstance(outcome, SqiError):
        request.answer.set_exception(outcome)
    else:
        request.answer.set_result(outcome)
