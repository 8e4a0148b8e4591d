"""One subscriber's place in one subject, and the payloads that it is sent."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import structs

from sqi.errors import BadRequestError, NotFoundError, ThrottledError
from sqi.model.task_ids import TaskKey, parse_task_id, step_id
from sqi.model.task_space import task_name
from sqi.protocol.api import to_datetime
from sqi.server.runtime import feed
from sqi.server.runtime.backend import Backend
from sqi.server.runtime.channel import REPLAYED_TO_NEWCOMERS
from sqi.server.security.principal import Permission, Principal, authorize
from sqi.server.service.results import attempts

Payload = dict[str, object]
Push = tuple[int, Payload]

_MAX_SOCKETS_PER_TOKEN = 256
_PUSHES_PER_TURN = 64
_LOG_CHUNKS_PER_TURN = 4


class TooSlowError(Exception):
    """The subscriber does not keep up."""


class Subscription:
    def __init__(self, backend: Backend, subject: str, waker: asyncio.Event) -> None:
        self.has_missed = False
        self._backend, self._subject, self._waker = backend, subject, waker
        self._channel = backend.feed.watch(subject, waker)
        self._seq = 0

    def close(self) -> None:
        self._backend.feed.unwatch(self._subject, self._waker)

    def resume_after(self, seq: int) -> None:
        channel = self._channel
        is_known = channel.forgotten_seq <= seq <= self._backend.feed.last_seq
        self.has_missed = seq > 0 and not is_known
        self._seq = seq if is_known else channel.forgotten_seq
        if seq == 0 and len(channel.entries) > REPLAYED_TO_NEWCOMERS:
            self._seq = channel.entries[-REPLAYED_TO_NEWCOMERS - 1][0]

    async def next_pushes(self) -> list[Push]:
        if self._seq < self._channel.forgotten_seq:
            raise TooSlowError
        pushes = []
        for seq, at, update in self._channel.after(self._seq, _PUSHES_PER_TURN):
            self._seq = seq
            pushes.append((seq, await self._payload(update) | {"updated_at": to_datetime(at)}))
        return pushes

    async def _payload(
        self, update: feed.JobUpdate | feed.TaskUpdate | feed.WorkerUpdate
    ) -> Payload:
        if isinstance(update, feed.JobUpdate):
            return update._asdict() | {"warnings": list(map(structs.asdict, update.warnings))}
        if not isinstance(update, feed.TaskUpdate):
            return update._asdict()
        job_id = self._subject.split("/")[1]
        payload: Payload = {
            "job_id": job_id,
            "step_id": step_id(job_id, update.step_order),
            "status": update.status,
        }
        if update.task_index is None:
            return payload | {"task_id": "", "task_count": update.task_count}
        payload["task_id"] = str(TaskKey(job_id, update.step_order, update.task_index))
        if update.worker_id:
            payload["worker_id"] = update.worker_id
        if update.is_skipped:
            payload["is_skipped"] = True
        if update.is_retired:
            payload["is_retired"] = True
        with suppress(NotFoundError):  # the job has been deleted since
            space = (await self._backend.contents.get(job_id, update.step_order)).tasks
            payload["name"] = task_name(update.step_name, space, update.task_index)
        return payload


class _LogSubscription(Subscription):
    """Its seq is the log's cursor, so the files serve as its history."""

    def resume_after(self, seq: int) -> None:
        self._seq = seq

    async def next_pushes(self) -> list[Push]:
        task_id = self._subject.split("/")[1]
        pushes: list[Push] = []
        with suppress(NotFoundError):  # the job has been deleted since
            for chunk in await attempts.follow_task_log(
                self._backend, task_id, self._seq, _LOG_CHUNKS_PER_TURN
            ):
                self._seq = chunk.nats_seq
                pushes.append((self._seq, vars(chunk) | {"task_id": task_id}))
        return pushes


@contextmanager
def counting_socket(backend: Backend, caller: Principal) -> Iterator[None]:
    sockets = backend.feed.sockets_by_token
    if sockets[caller.id] >= _MAX_SOCKETS_PER_TOKEN:
        raise ThrottledError(
            f"this token has {_MAX_SOCKETS_PER_TOKEN} event sockets open; "
            "close one, or use another token"
        )
    sockets[caller.id] += 1
    try:
        yield
    finally:
        sockets -= Counter([caller.id])  # in place, and forgets a count of 0


def note_slow_subscriber(backend: Backend) -> None:
    backend.feed.slow_count += 1


async def subscribe(
    backend: Backend, caller: Principal, subject: str, since_seq: int, waker: asyncio.Event
) -> Subscription:
    """`waker` is set whenever the subscription may have more pushes."""
    authorize(caller, Permission.READ_WORKERS if subject == feed.WORKERS else Permission.READ_JOBS)
    kind = Subscription
    if named := re.fullmatch(r"tasks/([^/]+)/logs", subject):
        kind, subject = _LogSubscription, feed.log_subject(parse_task_id(named[1]))
        since_seq = await attempts.start_of_tail(backend, named[1], since_seq)
    elif named := re.fullmatch(r"jobs/([^/]+)/tasks", subject):
        await backend.view_job(named[1], lambda _state, _job: None)
    elif subject not in (feed.JOBS, feed.WORKERS):
        raise BadRequestError(
            f"there is no subject {subject!r}; "
            "use jobs, jobs/{id}/tasks, tasks/{id}/logs or workers"
        )
    subscription = kind(backend, subject, waker)
    subscription.resume_after(since_seq)
    return subscription
