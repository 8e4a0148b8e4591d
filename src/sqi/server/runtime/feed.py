"""The recent history of each live subject.

The scheduler's loop only appends tuples here. Each subscriber reads at its own pace and builds its
own payloads, so none has a queue and none can hold the loop up. Logs are read from their files.
"""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sqi.errors import UnavailableError
from sqi.model.job_warnings import JobWarning
from sqi.model.ranges import IndexSet
from sqi.model.states import TaskStatus
from sqi.model.task_ids import TaskKey
from sqi.scheduler import effects
from sqi.scheduler.entities import Job, Step, Worker
from sqi.scheduler.lifecycle.progress import task_status
from sqi.server.runtime.channel import Channel
from sqi.server.runtime.loop import Listener
from sqi.store.database import Database
from sqi.store.shared_values import reserve_numbers

JOBS = "jobs"
WORKERS = "workers"

KEPT_PER_SUBJECT = 16_384  # at least; up to twice that
MAX_IDLE_SUBJECTS = 1024
MAX_IDLE_ENTRIES = 131_072
MAX_TASKS_TOLD_SINGLY = 256  # of one job, in one batch, beside those with an attempt

_REMOVED = "removed"
_SEQS_RESERVED = 2**32
_RESERVATION_CHECK_S = 10.0


class JobUpdate(NamedTuple):
    job_id: str
    status: str
    name: str
    owner: str
    queue_id: str
    warnings: tuple[JobWarning, ...]


class TaskUpdate(NamedTuple):
    step_order: int
    step_name: str
    task_index: int | None  # None stands for `task_count` tasks of the step
    status: str
    worker_id: str | None = None
    task_count: int = 1
    is_skipped: bool = False
    is_retired: bool = False


class WorkerUpdate(NamedTuple):
    worker_id: str
    status: str
    name: str
    hostname: str
    farm_id: str


def tasks_subject(job_id: str) -> str:
    return f"jobs/{job_id}/tasks"


def log_subject(task: TaskKey) -> str:
    return f"tasks/{task}/logs"


class Feed(Listener):
    def __init__(self, database: Database) -> None:
        self.sockets_by_token: Counter[str] = Counter()
        self.slow_count = 0
        self.last_seq = 0
        self._database = database
        self._reserved_until = 0
        self._forgotten_seq = 0
        self._watched: dict[str, Channel] = {}
        self._idle: OrderedDict[str, Channel] = OrderedDict()  # the longest unused first
        self._idle_entry_count = 0

    async def reserve_seqs(self) -> None:
        """Go on above every seq that any server of this farm has used."""
        # The clock covers a database that was restored from a backup, or cannot be written.
        lowest = max(self.last_seq, self._reserved_until or time.time_ns() // 1000)
        with suppress(UnavailableError):
            seqs = await asyncio.to_thread(
                reserve_numbers, self._database, "event_seq", lowest, _SEQS_RESERVED
            )
            lowest, self._reserved_until = seqs.start, seqs.stop
        is_first = not self.last_seq
        self.last_seq = max(self.last_seq, lowest)
        if is_first:
            self._forgotten_seq = lowest
            self._watched = {subject: Channel(lowest) for subject in (JOBS, WORKERS)}

    async def keep_seqs_reserved(self) -> None:
        while True:
            await asyncio.sleep(_RESERVATION_CHECK_S)
            if self._reserved_until - self.last_seq < _SEQS_RESERVED // 2:
                await self.reserve_seqs()

    def watch(self, subject: str, waker: asyncio.Event) -> Channel:
        if subject not in self._watched:
            self._watched[subject] = self._take_idle(subject)
        self._watched[subject].wakers.add(waker)
        return self._watched[subject]

    def unwatch(self, subject: str, waker: asyncio.Event) -> None:
        channel = self._watched[subject]
        channel.wakers.discard(waker)
        if not channel.wakers and subject not in (JOBS, WORKERS):
            del self._watched[subject]
            self._put_idle(subject, channel)

    def note_log(self, first_task: TaskKey, task_count: int) -> None:
        if self.sockets_by_token:
            for index in range(first_task.task_index, first_task.task_index + task_count):
                if channel := self._watched.get(log_subject(first_task._replace(task_index=index))):
                    channel.wake()

    async def committed(self, batch: list[effects.Effect]) -> None:
        jobs: dict[Job, str] = {}
        workers: dict[Worker, None] = {}
        tasks = _MovedTasks()
        last_attempt = None
        for effect in batch:
            kind = _KINDS.get(type(effect))
            it: Any = effect  # one look-up is far cheaper than a `match` over every class
            if kind == "attempt":
                if (attempt := it.attempt) is not last_attempt:
                    worker_id = None if attempt.is_held else attempt.worker_id
                    tasks.add(attempt.step, attempt.task_indices, worker_id)
                last_attempt = attempt
            elif kind == "tasks":
                tasks.add_many(it)
            elif kind == "job":
                jobs[it.job] = it.job.status
            elif kind == "warnings":
                jobs.setdefault(it.job, it.job.status)
            elif kind == _REMOVED:
                jobs[it.job] = _REMOVED
            elif kind == "worker":
                workers[it.worker] = None
        now = time.time()
        for job, task_updates in tasks.by_job():
            self._publish(tasks_subject(job.id), now, task_updates)
        if jobs:
            self._publish(JOBS, now, map(_job_update, jobs, jobs.values()))
        if workers:
            self._publish(WORKERS, now, map(_worker_update, workers))

    def _publish(self, subject: str, now: float, updates: Iterable[object]) -> None:
        channel = self._watched.get(subject) or self._take_idle(subject)
        entries = ((seq, now, it) for seq, it in enumerate(updates, self.last_seq + 1))
        channel.extend(entries, KEPT_PER_SUBJECT)
        self.last_seq = channel.entries[-1][0]
        channel.wake()
        if subject not in self._watched:
            self._put_idle(subject, channel)

    def _take_idle(self, subject: str) -> Channel:
        channel = self._idle.pop(subject, None) or Channel(self._forgotten_seq)
        self._idle_entry_count -= channel.count
        return channel

    def _put_idle(self, subject: str, channel: Channel) -> None:
        if channel.entries:
            self._idle[subject] = channel
            self._idle_entry_count += channel.count
        while len(self._idle) > MAX_IDLE_SUBJECTS or self._idle_entry_count > MAX_IDLE_ENTRIES:
            last_seq = self._take_idle(next(iter(self._idle))).entries[-1][0]
            self._forgotten_seq = max(self._forgotten_seq, last_seq)


_KINDS: dict[type, str] = {
    effects.InsertAttempt: "attempt",
    effects.StartHeldAttempt: "attempt",
    effects.SaveAttempt: "attempt",
    effects.AttemptBegan: "attempt",
    effects.TasksMoved: "tasks",
    effects.InsertJob: "job",
    effects.SaveJob: "job",
    effects.WarningsChanged: "warnings",
    effects.DeleteJob: _REMOVED,
    effects.SaveWorker: "worker",
    effects.WorkerLeft: "worker",
}


class _MovedTasks:
    """Each task that one batch touched, once, as it is at the batch's end."""

    def __init__(self) -> None:
        self._updates: dict[Job, dict[tuple[int, int], TaskUpdate]] = {}
        self._told_singly: dict[Job, int] = {}
        self._counted: dict[Job, dict[Step, IndexSet]] = {}

    def by_job(self) -> Iterator[tuple[Job, list[TaskUpdate]]]:
        """Counts come first: some of their tasks may have been placed in this very batch."""
        for job, updates in self._updates.items():
            counts = [
                TaskUpdate(step.order, step.name, None, status, task_count=count)
                for step, tasks in self._counted.get(job, {}).items()
                for status, count in _count_by_status(step, tasks).items()
            ]
            yield job, [*counts, *updates.values()]

    def add(self, step: Step, task_indices: Iterable[int], worker_id: str | None) -> None:
        updates = self._updates.setdefault(step.job, {})
        for index in task_indices:
            if worker_id or (step.order, index) not in updates:
                updates[step.order, index] = TaskUpdate(
                    step.order,
                    step.name,
                    index,
                    task_status(step, index),
                    worker_id,
                    is_skipped=index in step.skipped,
                    is_retired=index in step.retired,
                )

    def add_many(self, moved: effects.TasksMoved) -> None:
        step, count = moved.step, len(moved.tasks)
        if not count:
            return
        told_count = self._told_singly.get(step.job, 0) + count
        if told_count <= MAX_TASKS_TOLD_SINGLY:
            self._told_singly[step.job] = told_count
            self.add(step, moved.tasks, None)
        else:
            self._updates.setdefault(step.job, {})
            self._counted.setdefault(step.job, {}).setdefault(step, IndexSet()).update(moved.tasks)


def _count_by_status(step: Step, tasks: IndexSet) -> Counter[TaskStatus]:
    untouched_status = task_status(step, step.task_count)
    groups = [
        (untouched_status, step.waiting),
        (TaskStatus.PENDING, step.blocked),
        (TaskStatus.CANCELED, step.canceled),
        (TaskStatus.CANCELED, step.retired),
        (TaskStatus.SUCCEEDED, step.succeeded),
        (TaskStatus.FAILED, step.failed),
    ]
    # Mostly all are in one group, which then spares the others' many runs a comparison.
    sample = next(iter(tasks))
    groups.sort(key=lambda group: sample not in group[1])
    counts = Counter[TaskStatus]()
    for status, members in groups:
        rest = tasks - members
        counts[status] += len(tasks) - len(rest)
        tasks = rest
    counts[untouched_status] += len(tasks)
    return +counts


def _job_update(job: Job, status: str) -> JobUpdate:
    return JobUpdate(job.id, status, job.name, job.owner, job.queue_id, job.warnings)


def _worker_update(worker: Worker) -> WorkerUpdate:
    status, profile = _REMOVED if worker.is_deleted else worker.status, worker.profile
    return WorkerUpdate(worker.id, status, profile.name, profile.hostname, profile.farm_id)
