"""The open worker links, and turning the scheduler's messages into the protocol's."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from msgspec.structs import replace

from sqi.formatting import one_line
from sqi.model.catalog import StorageLocation
from sqi.model.lending.availability import Availability
from sqi.model.paths import held_roots, place_of
from sqi.model.profile import find_excess
from sqi.protocol import link as wire
from sqi.protocol.plan_memory import PlanMemory
from sqi.scheduler import effects, events
from sqi.scheduler.entities import StepContent, Worker
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.lifecycle.workers import may_be_copy
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.security.auth import Tokens
from sqi.server.workers.assignments import assignment_of
from sqi.server.workers.attempt_numbers import AttemptNumbers, ListAttempts
from sqi.server.workers.leases import Leases

logger = logging.getLogger(__name__)

REVOKED = wire.Refusal(wire.RefusalKind.REVOKED, "an admin has revoked this worker's credential")

_PROBE_TIMEOUT_S = 5.0
# Less than a worker waits for its Welcome, so that no link is opened for one that has given up.
_LONGEST_COPY_WAIT_S = 20.0
_COPY_CHECK_INTERVAL_S = 0.1
_LONGEST_REPORT = 4000
_ECHO = wire.Heartbeat()


class EventSink(Protocol):
    """What links need of the scheduler's loop."""

    @property
    def is_ready(self) -> bool: ...

    def post(self, event: events.Event[object]) -> None: ...


@dataclass(eq=False, slots=True)
class Link:
    """One connection. Whoever holds its socket sends `outbox`, and closes it when told to."""

    connection: int
    worker_id: str
    hello: wire.Hello
    ip_address: str
    problem: str  # as the worker last sent it
    outbox: list[wire.ServerMessage] = field(default_factory=list)
    has_messages: asyncio.Event = field(default_factory=asyncio.Event)
    is_closing: bool = False
    probe: asyncio.Event | None = None  # set when it is echoed, or the link closes
    checked_roots: tuple[str, ...] = ()
    absent_roots: tuple[str, ...] = ()
    plans: PlanMemory = field(default_factory=PlanMemory)

    def send(self, message: wire.ServerMessage) -> None:
        self.outbox.append(message)
        self.has_messages.set()

    def close(self) -> None:
        self.is_closing = True
        if self.probe:
            self.probe.set()
        self.has_messages.set()


class Links:
    def __init__(
        self,
        config: ServerConfig,
        loop: EventSink,
        load_content: Callable[[str, int], Awaitable[StepContent]],
        list_attempts: ListAttempts,
        tokens: Tokens,
    ) -> None:
        timeout_s = config.worker_timeout.total_seconds()
        self.last_heard_at: dict[str, float] = {}
        self._loop = loop
        self._load_content = load_content
        self._list_attempts = list_attempts
        self._numbers = AttemptNumbers(list_attempts)
        self._tokens = tokens
        self._leases = Leases(timeout_s)
        self._welcome = wire.Welcome(
            config.heartbeat_interval_s,
            timeout_s,
            config.silence_limit_s,
            takes_previews=True,
            knows_lending=True,
        )
        self._connection_numbers = itertools.count(1)
        self._by_connection: dict[int, Link] = {}
        self._by_worker: dict[str, Link] = {}
        self._state = SchedulerState(config.policy, "")  # until the stored one is loaded

    async def check_hello(
        self, worker_id: str, hello: wire.Hello, ip_address: str
    ) -> wire.Refusal | None:
        """Raises TimeoutError if it is too early to tell. The worker then tries again."""
        if excess := find_excess(hello.profile):
            return wire.Refusal(wire.RefusalKind.TOO_LARGE, excess)
        newcomer = _connected(worker_id, 0, hello, ip_address)
        async with asyncio.timeout(_LONGEST_COPY_WAIT_S):
            has_waited = False
            while not (refusal := await self._check_for_original(worker_id, hello, ip_address)):
                if not self._awaits_original(newcomer):
                    break
                if not has_waited:
                    logger.warning(
                        "a worker at %s may be a copy of %r; it waits until that one is back or "
                        "its worker_timeout is over",
                        ip_address,
                        self._state.workers[worker_id].profile.name,
                    )
                has_waited = True
                await asyncio.sleep(_COPY_CHECK_INTERVAL_S)
        return refusal

    def _awaits_original(self, newcomer: events.WorkerConnected) -> bool:
        worker = self._state.workers.get(newcomer.worker_id)
        return bool(worker and self._leases.lasts(worker.id) and may_be_copy(worker, newcomer))

    async def _check_for_original(
        self, worker_id: str, hello: wire.Hello, ip_address: str
    ) -> wire.Refusal | None:
        # Another process with this identity is either a restart or a clone. Only a clone's
        # original can still answer.
        while (other := self._by_worker.get(worker_id)) and (
            other.hello.incarnation != hello.incarnation
        ):
            if await self._is_alive(other):
                name = other.hello.profile.name
                logger.warning("a worker at %s has the identity of %r", ip_address, name)
                return wire.Refusal(
                    wire.RefusalKind.DUPLICATE_IDENTITY,
                    f"worker {name} at {other.ip_address} is connected with the same identity, as "
                    "happens when a disk is cloned; delete identity.json in this worker's data "
                    "directory, or give it another --data-dir",
                )
            self.close(other)
        return None

    async def _is_alive(self, link: Link) -> bool:
        probe = link.probe = link.probe or asyncio.Event()
        link.send(wire.Probe())
        with suppress(TimeoutError):
            await asyncio.wait_for(probe.wait(), _PROBE_TIMEOUT_S)
        return probe.is_set() and not link.is_closing

    def send(self, worker_id: str, message: wire.ServerMessage) -> None:
        """Send a message to a worker. It is dropped if the worker is not connected."""
        if link := self._by_worker.get(worker_id):
            link.send(message)

    def disconnect(self, worker_id: str, refusal: wire.Refusal) -> None:
        """Close the worker's link for good, and give its tasks to others."""
        if link := self._by_worker.get(worker_id):
            link.send(refusal)
            self.close(link)
        self._loop.post(events.WorkerLost(worker_id, refusal.message))

    def open(self, worker_id: str, hello: wire.Hello, ip_address: str) -> Link:
        if earlier := self._by_worker.get(worker_id):
            self.close(earlier)
        link = Link(next(self._connection_numbers), worker_id, hello, ip_address, hello.problem)
        if not self._loop.is_ready:
            link.close()
            return link
        self._by_connection[link.connection] = self._by_worker[worker_id] = link
        self._renew_lease(worker_id)
        self._loop.post(_connected(worker_id, link.connection, hello, ip_address))
        logger.info("worker %r connected from %s", hello.profile.name, ip_address)
        return link

    def close(self, link: Link) -> None:
        link.close()
        if self._by_connection.pop(link.connection, None):
            del self._by_worker[link.worker_id]
            self._loop.post(events.WorkerDisconnected(link.worker_id, link.connection))
            logger.info("worker %r disconnected", link.hello.profile.name)

    def receive(self, link: Link, message: wire.WorkerMessage) -> None:
        if link.is_closing:
            return
        self._renew_lease(link.worker_id)
        if isinstance(message, wire.Heartbeat):
            link.send(_ECHO)
            if message.problem != link.problem:
                link.problem = message.problem
                origin = link.worker_id, link.connection
                self._loop.post(events.WorkerProblemChanged(*origin, _one_line(link.problem)))
        elif isinstance(message, wire.Probe):
            if link.probe:
                link.probe.set()
            link.probe = None
        elif isinstance(message, wire.AbsentRoots):
            link.absent_roots = tuple(it for it in link.checked_roots if it in message.roots)
        elif isinstance(message, wire.ProfileChanged) and (excess := find_excess(message.profile)):
            self.disconnect(link.worker_id, wire.Refusal(wire.RefusalKind.TOO_LARGE, excess))
        elif event := _event_for(link, message):
            self._loop.post(event)

    def absent_roots(self) -> Iterator[str]:
        """Of storage locations: those that some connected worker should have, and lacks."""
        return (root for link in self._by_worker.values() for root in link.absent_roots)

    async def watch_leases(self) -> None:
        await self._leases.watch(self._on_lease_expired)

    def state_loaded(self, state: SchedulerState) -> None:
        self._state = state
        self._numbers = AttemptNumbers(self._list_attempts)
        for job in state.jobs.values():
            if job.started_at is None and job.completed_at is None:
                self._numbers.note_unstarted(job.id)
        for worker in state.workers.values():
            if worker.attempts or worker.profile.is_short_lived:
                self._leases.renew(worker.id)

    def state_discarded(self) -> None:
        self._leases.clear()
        for link in list(self._by_connection.values()):
            self.close(link)

    async def committed(self, batch: list[effects.Effect]) -> None:
        for effect in batch:
            if type(effect) is effects.SendAssignment:
                await self._assign(effect)
            elif isinstance(effect, effects.Send):
                link = self._by_connection.get(effect.connection)
                if link and (message := self._message_for(effect, link)):
                    link.send(message)
                    if message is self._welcome:
                        self._check_roots([link])
            elif type(effect) is effects.SaveWorker and effect.worker.is_deleted:
                self._forget(effect.worker)
            elif type(effect) is effects.SaveRecord and effect.kind is StorageLocation:
                self._check_roots(self._by_worker.values())
            elif type(effect) is effects.InsertJob:
                self._numbers.note_unstarted(effect.job.id)
            elif type(effect) is effects.JobEnded:
                self._numbers.forget(effect.end.job_id)
            elif type(effect) is effects.DeleteJob:
                self._numbers.forget(effect.job.id)

    def _check_roots(self, links: Iterable[Link]) -> None:
        locations = list(self._state.catalog.all(StorageLocation))
        roots_at = cache(lambda place: {it.destination for it in held_roots(locations, place)})
        for link in links:
            worker = self._state.workers.get(link.worker_id)
            if worker and worker.connection == link.connection and worker.profile.takes_uploads:
                roots = tuple(sorted(roots_at(place_of(worker.profile))))
                if roots != link.checked_roots:
                    link.checked_roots, link.absent_roots = roots, ()
                    link.send(wire.CheckRoots(roots))

    def _forget(self, worker: Worker) -> None:
        self.last_heard_at.pop(worker.id, None)
        if worker.profile.is_short_lived:
            self._tokens.forget_credential(worker.id)
            if link := self._by_worker.get(worker.id):  # it came back just too late
                self.close(link)

    def _renew_lease(self, worker_id: str) -> None:
        self._leases.renew(worker_id)
        self.last_heard_at[worker_id] = time.time()

    def _on_lease_expired(self, worker_id: str) -> None:
        if link := self._by_worker.get(worker_id):
            logger.warning("worker %r stopped answering", link.hello.profile.name)
            self.close(link)
        self._loop.post(events.WorkerLost(worker_id))
        worker = self._state.workers.get(worker_id)
        if worker and worker.profile.is_short_lived and worker.attempts:
            self._leases.renew(worker_id)  # it is forgotten when this one runs out too

    async def _assign(self, effect: effects.SendAssignment) -> None:
        attempt = effect.attempt
        number = await self._numbers.number_of(attempt)
        if link := self._by_connection.get(effect.connection):
            content = await self._load_content(attempt.step.job.id, attempt.step.order)
            assign = assignment_of(self._state, attempt, content, number)
            link.send(link.plans.abridge(assign) if link.hello.remembers_plans else assign)

    def _message_for(self, effect: effects.Send, link: Link) -> wire.ServerMessage | None:
        match effect:
            case effects.SendAcknowledgement():
                return wire.Acknowledge(effect.attempt_id, effect.was_last)
            case effects.SendWithdrawal():
                return wire.Withdraw(effect.attempt_id)
            case effects.SendSessionEnd():
                return wire.EndSession(effect.attempt_id)
            case effects.SendStop():
                worker = self._state.workers.get(link.worker_id)
                attempt = worker.attempts.get(effect.attempt_id) if worker else None
                is_timeout = bool(attempt and attempt.is_timed_out and not attempt.stopping)
                return wire.Stop(effect.attempt_id, effect.reason, is_timeout, effect.is_urgent)
            case effects.SendLending():
                return wire.Lend(effect.lending)
            case effects.SendStallLimit():
                if not link.hello.knows_stall_limits:
                    return None
                stall_s = limits_of(self._state, effect.attempt.step.job).stall_s
                return wire.StallLimit(effect.attempt.id, stall_s)
        assert isinstance(effect, effects.SendWelcome)
        return self._welcome


def _connected(
    worker_id: str, connection: int, hello: wire.Hello, ip_address: str
) -> events.WorkerConnected:
    return events.WorkerConnected(
        worker_id=worker_id,
        connection=connection,
        incarnation=hello.incarnation,
        profile=hello.profile,
        attempt_ids=hello.attempts,
        draining=hello.draining,
        version=hello.version[:100],
        ip_address=ip_address,
        data_dir_id=hello.data_dir_id[:100],
        problem=_one_line(hello.problem),
        holds_next_attempts=hello.holds_next_attempts,
        availability=_on_our_clock(hello.availability) if hello.availability else None,
    )


def _on_our_clock(message: wire.AvailabilityChanged) -> Availability:
    told = message.availability
    detail, changes_text = _one_line(told.detail), _one_line(told.changes_text)
    moved = told.moved(time.time() - message.sent_at)
    return replace(moved, detail=detail, changes_text=changes_text)


def _one_line(problem: str) -> str:
    return one_line(problem[: wire.MAX_PROBLEM_CHARS])


def _event_for(link: Link, message: wire.WorkerMessage) -> events.LinkEvent | None:
    origin = link.worker_id, link.connection
    match message:
        case wire.Progress():
            return events.AttemptProgressed(
                *origin,
                message.attempt_id,
                message.percent,
                message.status[:_LONGEST_REPORT],
                message.is_transferring,
                message.transfer_s,
            )
        case wire.Finished():
            return events.AttemptFinished(
                *origin,
                message.attempt_id,
                message.outcome,
                message.exit_code,
                message.message[:_LONGEST_REPORT],
                message.session_is_open,
                message.report,
                message.is_stalled,
                message.usage,
                message.is_out_of_memory,
                message.was_only_held,
            )
        case wire.ProfileChanged():
            return events.WorkerChanged(*origin, message.profile)
        case wire.AvailabilityChanged():
            return events.WorkerAvailabilityChanged(*origin, _on_our_clock(message))
        case wire.Draining():
            return events.WorkerDraining(*origin)
    return None
