"""The open worker links, and turning the scheduler's messages into the protocol's."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from sqi.model.frames.frame_runs import contiguous
from sqi.model.frames.frame_sets import spell_frames
from sqi.model.frames.frames import frame_ranges_of
from sqi.model.paths import PathRule, place_of
from sqi.model.profile import find_excess
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import step_id
from sqi.model.task_report import MAX_WRITTEN_RUNS, only_frame
from sqi.model.task_space import TaskSpace
from sqi.protocol import link as wire
from sqi.scheduler import effects, events
from sqi.scheduler.entities import Attempt, Step, StepContent, Worker
from sqi.scheduler.lifecycle.reports import written_frames
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.lifecycle.workers import may_be_copy
from sqi.scheduler.placement.paths import rules_at
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.security.auth import Tokens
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
        elif isinstance(message, wire.ProfileChanged) and (excess := find_excess(message.profile)):
            self.disconnect(link.worker_id, wire.Refusal(wire.RefusalKind.TOO_LARGE, excess))
        elif event := _event_for(link, message):
            self._loop.post(event)

    async def watch_leases(self) -> None:
        await self._leases.watch(self._on_lease_expired)

    def state_loaded(self, state: SchedulerState) -> None:
        self._state = state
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
                link = self._by_connection.get(effect.connection)
                if link and (message := await self._message_for(effect, link)):
                    link.send(message)
            elif type(effect) is effects.SaveWorker and effect.worker.is_deleted:
                self._forget(effect.worker)

    def _forget(self, worker: Worker) -> None:
        self.last_heard_at.pop(worker.id, None)
        if worker.profile.is_short_lived:
            self._tokens.forget_credential(worker.id)
            if link := self._by_worker.get(worker.id):  # it came back just too late
                self.close(link)

    def _path_rules(self, worker_id: str) -> tuple[PathRule, ...]:
        return rules_at(self._state, place_of(self._state.workers[worker_id].profile))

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

    async def _message_for(self, effect: effects.Send, link: Link) -> wire.ServerMessage | None:
        match effect:
            case effects.SendAssignment():
                return await self._assignment(effect.attempt)
            case effects.SendAcknowledgement():
                return wire.Acknowledge(effect.attempt_id)
            case effects.SendWithdrawal():
                return wire.Withdraw(effect.attempt_id)
            case effects.SendSessionEnd():
                return wire.EndSession(effect.attempt_id)
            case effects.SendStop():
                worker = self._state.workers.get(link.worker_id)
                attempt = worker.attempts.get(effect.attempt_id) if worker else None
                is_timeout = bool(attempt and attempt.is_timed_out and not attempt.stopping)
                return wire.Stop(effect.attempt_id, effect.reason, is_timeout)
            case effects.SendStallLimit():
                if not link.hello.knows_stall_limits:
                    return None
                stall_s = limits_of(self._state, effect.attempt.step.job).stall_s
                return wire.StallLimit(effect.attempt.id, stall_s)
        assert isinstance(effect, effects.SendWelcome)
        return self._welcome

    async def _assignment(self, attempt: Attempt) -> wire.Assign:
        task = attempt.task_key
        content = await self._load_content(task.job_id, task.step_order)
        return wire.Assign(
            attempt_id=attempt.id,
            job_id=task.job_id,
            step_id=_session_identity(attempt),
            task_id=str(task),
            plan=content.plan,
            task_parameters=content.tasks.parameters(task.task_index, attempt.task_count),
            allotment=attempt.allotment,
            requirements=attempt.step.requirements,
            path_rules=self._path_rules(attempt.worker_id),
            frame=only_frame(content.tasks, task.task_index) if attempt.task_count == 1 else None,
            written_frames=_written_frames(attempt, content.tasks),
            skipped_frames=_skipped_frames(attempt.step),
            stall_timeout_s=limits_of(self._state, attempt.step.job).stall_s,
            job_name=attempt.step.job.name,
            job_owner=attempt.step.job.owner,
            job_project=attempt.step.job.options.project or "",
            follows_id=attempt.follows_id or "",
        )


def _session_identity(attempt: Attempt) -> str:
    """A session keeps the script and the parameters that it began with, so an edit must end it."""
    step = step_id(attempt.step.job.id, attempt.step.order)
    return f"{step}@{attempt.revision}" if attempt.revision else step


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
    )


def _one_line(problem: str) -> str:
    return "".join(it if it.isprintable() else " " for it in problem[: wire.MAX_PROBLEM_CHARS])


def _written_frames(attempt: Attempt, space: TaskSpace) -> str:
    if not (written := written_frames(attempt)):
        return ""
    piece, _ = space.locate(attempt.task_index)
    if piece.chunking:  # the chunk that failed may have been a larger one
        own = [only_frame(space, index) for index in attempt.task_indices]
        written = IndexSet.of(*(it for it in own if it is not None and it in written))
    return spell_frames(written, MAX_WRITTEN_RUNS)


def _skipped_frames(step: Step) -> str:
    """So that a movie can do without their images."""
    frames = IndexSet()
    for earlier in map(step.job.steps.__getitem__, step.depends_on):
        if earlier.skipped and earlier.space:
            tasks = IndexSet(itertools.islice(earlier.skipped.runs(), MAX_WRITTEN_RUNS))
            runs = contiguous(frame_ranges_of(earlier.space, tasks))
            frames.update(IndexSet(itertools.islice(runs, MAX_WRITTEN_RUNS)))
    return spell_frames(frames, MAX_WRITTEN_RUNS)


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
                message.is_stalled,
                message.usage,
                message.is_out_of_memory,
                message.was_only_held,
            )
        case wire.ProfileChanged():
            return events.WorkerChanged(*origin, message.profile)
        case wire.Draining():
            return events.WorkerDraining(*origin)
    return None
