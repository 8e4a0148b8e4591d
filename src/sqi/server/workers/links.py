"""The open worker links, and turning the scheduler's messages into the protocol's."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from sqi.model.catalog import Catalog, StorageLocation
from sqi.model.frame_sets import spell_frames
from sqi.model.paths import PathRule, Place, place_of, rules_for
from sqi.model.profile import find_excess
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import step_id
from sqi.model.task_report import MAX_WRITTEN_RUNS, only_frame
from sqi.model.task_space import TaskSpace
from sqi.protocol import link as wire
from sqi.scheduler import effects, events
from sqi.scheduler.entities import Attempt, StepContent, Worker
from sqi.scheduler.lifecycle.reports import written_frames
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.security.auth import Tokens
from sqi.server.workers.leases import Leases

logger = logging.getLogger(__name__)

REVOKED = wire.Refusal(wire.RefusalKind.REVOKED, "an admin has revoked this worker's credential")

_PROBE_TIMEOUT_S = 5.0
_LONGEST_REPORT = 4000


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
    outbox: list[wire.ServerMessage] = field(default_factory=list)
    has_messages: asyncio.Event = field(default_factory=asyncio.Event)
    is_closing: bool = False
    probe: asyncio.Event | None = None  # set when it is echoed, or the link closes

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
        tokens: Tokens,
    ) -> None:
        timeout_s = config.worker_timeout.total_seconds()
        self.last_heard_at: dict[str, float] = {}
        self._loop = loop
        self._load_content = load_content
        self._tokens = tokens
        self._leases = Leases(timeout_s)
        self._welcome = wire.Welcome(config.heartbeat_interval_s, timeout_s, config.silence_limit_s)
        self._connection_numbers = itertools.count(1)
        self._by_connection: dict[int, Link] = {}
        self._by_worker: dict[str, Link] = {}
        self._workers: Mapping[str, Worker] = {}
        self._locations: list[StorageLocation] = []
        self._rules_by_place: dict[Place, tuple[PathRule, ...]] = {}

    async def check_hello(
        self, worker_id: str, hello: wire.Hello, ip_address: str
    ) -> wire.Refusal | None:
        if excess := find_excess(hello.profile):
            return wire.Refusal(wire.RefusalKind.TOO_LARGE, excess)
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
        self._loop.post(events.WorkerLost(worker_id))

    def open(self, worker_id: str, hello: wire.Hello, ip_address: str) -> Link:
        if earlier := self._by_worker.get(worker_id):
            self.close(earlier)
        link = Link(next(self._connection_numbers), worker_id, hello, ip_address)
        if not self._loop.is_ready:
            link.close()
            return link
        self._by_connection[link.connection] = self._by_worker[worker_id] = link
        self._renew_lease(worker_id)
        self._loop.post(
            events.WorkerConnected(
                worker_id=worker_id,
                connection=link.connection,
                incarnation=hello.incarnation,
                profile=hello.profile,
                attempt_ids=hello.attempts,
                draining=hello.draining,
                version=hello.version[:100],
                ip_address=ip_address,
            )
        )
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
            link.send(message)
        elif isinstance(message, wire.Probe):
            if link.probe:
                link.probe.set()
            link.probe = None
        elif isinstance(message, wire.ProfileChanged) and (excess := find_excess(message.profile)):
            self.disconnect(link.worker_id, wire.Refusal(wire.RefusalKind.TOO_LARGE, excess))
        elif event := _event_for(link, message):
            self._loop.post(event)

    async def watch_leases(self) -> None:
        await self._leases.watch(self._on_lease_expired)

    def state_loaded(self, state: SchedulerState) -> None:
        self._workers = state.workers
        self._read_locations(state.catalog)
        for worker in state.workers.values():
            if worker.attempts or worker.profile.is_short_lived:
                self._leases.renew(worker.id)

    def state_discarded(self) -> None:
        self._leases.clear()
        for link in list(self._by_connection.values()):
            self.close(link)

    async def committed(self, batch: list[effects.Effect]) -> None:
        for effect in batch:
            if isinstance(effect, effects.Send):
                if link := self._by_connection.get(effect.connection):
                    link.send(await self._message_for(effect))
            elif type(effect) is effects.SaveRecord and effect.kind is StorageLocation:
                self._read_locations(effect.catalog)
            elif type(effect) is effects.SaveWorker and effect.worker.is_deleted:
                self._forget(effect.worker)

    def _forget(self, worker: Worker) -> None:
        self.last_heard_at.pop(worker.id, None)
        if worker.profile.is_short_lived:
            self._tokens.forget_credential(worker.id)
            if link := self._by_worker.get(worker.id):  # it came back just too late
                self.close(link)

    def _read_locations(self, catalog: Catalog) -> None:
        self._locations = catalog.all(StorageLocation)
        self._rules_by_place.clear()

    def _path_rules(self, worker_id: str) -> tuple[PathRule, ...]:
        place = place_of(self._workers[worker_id].profile)
        if place not in self._rules_by_place:
            self._rules_by_place[place] = rules_for(self._locations, place)
        return self._rules_by_place[place]

    def _renew_lease(self, worker_id: str) -> None:
        self._leases.renew(worker_id)
        self.last_heard_at[worker_id] = time.time()

    def _on_lease_expired(self, worker_id: str) -> None:
        if link := self._by_worker.get(worker_id):
            logger.warning("worker %r stopped answering", link.hello.profile.name)
            self.close(link)
        self._loop.post(events.WorkerLost(worker_id))
        worker = self._workers.get(worker_id)
        if worker and worker.profile.is_short_lived and worker.attempts:
            self._leases.renew(worker_id)  # it is forgotten when this one runs out too

    async def _message_for(self, effect: effects.Send) -> wire.ServerMessage:
        match effect:
            case effects.SendAssignment():
                return await self._assignment(effect.attempt)
            case effects.SendAcknowledgement():
                return wire.Acknowledge(effect.attempt_id)
            case effects.SendSessionEnd():
                return wire.EndSession(effect.attempt_id)
            case effects.SendStop():
                return wire.Stop(effect.attempt_id, effect.reason)
        assert isinstance(effect, effects.SendWelcome)
        return self._welcome

    async def _assignment(self, attempt: Attempt) -> wire.Assign:
        task = attempt.task_key
        content = await self._load_content(task.job_id, task.step_order)
        return wire.Assign(
            attempt_id=attempt.id,
            job_id=task.job_id,
            step_id=step_id(task.job_id, task.step_order),
            task_id=str(task),
            plan=content.plan,
            task_parameters=content.tasks.parameters(task.task_index, attempt.task_count),
            allotment=attempt.allotment,
            requirements=attempt.step.requirements,
            path_rules=self._path_rules(attempt.worker_id) if self._locations else (),
            frame=only_frame(content.tasks, task.task_index) if attempt.task_count == 1 else None,
            written_frames=_written_frames(attempt, content.tasks),
        )


def _written_frames(attempt: Attempt, space: TaskSpace) -> str:
    if not (written := written_frames(attempt)):
        return ""
    if space.chunking:  # the chunk that failed may have been a larger one
        own = [only_frame(space, index) for index in attempt.task_indices]
        written = IndexSet.of(*(it for it in own if it is not None and it in written))
    return spell_frames(written, MAX_WRITTEN_RUNS)


def _event_for(link: Link, message: wire.WorkerMessage) -> events.LinkEvent | None:
    origin = link.worker_id, link.connection
    match message:
        case wire.Progress():
            return events.AttemptProgressed(
                *origin, message.attempt_id, message.percent, message.status[:_LONGEST_REPORT]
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
            )
        case wire.ProfileChanged():
            return events.WorkerChanged(*origin, message.profile)
        case wire.Draining():
            return events.WorkerDraining(*origin)
    return None
