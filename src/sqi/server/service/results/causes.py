"""A job's failed attempts by their message, with those that still hold tasks up first."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice

from sqi.formatting import counted, frame_noun, some_of
from sqi.model.frames.frames import spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.store import queries
from sqi.store.queries import AttemptRecord

FAILURES_READ = 1000
CAUSES_SHOWN = 10

_STEPS_NAMED = 3


class Effect(IntEnum):
    """What a cause does to the job now. The gravest is the least."""

    FAILED = 0
    RETRYING = 1
    PAST = 2


@dataclass(frozen=True)
class Cause:
    message: str
    effect: Effect
    attempt_count: int
    workers: list[str]
    where: str  # the tasks on which it has that effect, as `name_tasks` words them
    task_id: str  # the latest of them
    attempt_id: str


@dataclass(frozen=True)
class Causes:
    shown: list[Cause]
    total: int
    has_older_failures: bool  # than those that were read


@dataclass(frozen=True)
class _StepNow:
    name: str
    failed: IndexSet
    retrying: frozenset[int]


@dataclass
class _Group:
    """The attempts with one message, the newest first, and the tasks that they had."""

    attempts: list[AttemptRecord] = field(default_factory=list)
    hits: dict[Effect, list[tuple[AttemptRecord, IndexSet]]] = field(default_factory=dict)


async def list_causes(backend: Backend, job_id: str) -> Causes:
    failures = await backend.query(queries.list_latest_unsuccessful, job_id, FAILURES_READ + 1)
    if not failures:
        return Causes([], 0, has_older_failures=False)

    def view(_state: SchedulerState, job: Job) -> dict[int, _StepNow]:
        steps = (job.steps[order] for order in {it.task.step_order for it in failures})
        return {
            it.order: _StepNow(it.name, it.failed.copy(), frozenset(it.retry_states))
            for it in steps
        }

    steps = await backend.view_job(job_id, view)
    groups = await asyncio.to_thread(_grouped, failures[:FAILURES_READ], steps)
    groups.sort(key=lambda group: (min(group.hits), -len(group.attempts)))
    shown = [await _describe(backend, group, steps) for group in groups[:CAUSES_SHOWN]]
    return Causes(shown, len(groups), has_older_failures=len(failures) > FAILURES_READ)


def _grouped(newest_first: list[AttemptRecord], steps: dict[int, _StepNow]) -> list[_Group]:
    groups: dict[str, _Group] = defaultdict(_Group)
    seen: dict[int, IndexSet] = defaultdict(IndexSet)
    for attempt in newest_first:
        _, order, first = attempt.task
        own = IndexSet([range(first, first + attempt.task_count)])
        latest = own - seen[order]  # only a task's last failure holds it up
        seen[order].update(own)
        # The message of one that ran out of memory has its own figure in it.
        group = groups["out of memory" if attempt.is_out_of_memory else attempt.message]
        group.attempts.append(attempt)
        for effect, tasks in (
            (Effect.FAILED, _within(latest, steps[order].failed)),
            (Effect.RETRYING, IndexSet.of(*filter(steps[order].retrying.__contains__, latest))),
            (Effect.PAST, own),
        ):
            if tasks:
                group.hits.setdefault(effect, []).append((attempt, tasks))
                break
    return list(groups.values())


def _within(few: IndexSet, many: IndexSet) -> IndexSet:
    """`few & many`, in a time that does not grow with `many`."""
    return IndexSet(part for run in few.runs() for part in many.runs_in(run))


async def _describe(backend: Backend, group: _Group, steps: dict[int, _StepNow]) -> Cause:
    effect = min(group.hits)
    latest, _ = group.hits[effect][0]
    by_step: dict[int, IndexSet] = defaultdict(IndexSet)
    for attempt, tasks in group.hits[effect]:
        by_step[attempt.task.step_order].update(tasks)
    places = []
    for order, tasks in islice(sorted(by_step.items()), _STEPS_NAMED):
        space = (await backend.contents.get(latest.task.job_id, order)).tasks
        places.append(name_tasks(spell_frames_of(space, tasks), len(tasks), steps[order].name))
    workers = Counter(it.worker_name for it in group.attempts)
    return Cause(
        message=latest.message,
        effect=effect,
        attempt_count=len(group.attempts),
        workers=[name for name, _ in workers.most_common()],
        where=some_of(places, _STEPS_NAMED, len(by_step)),
        task_id=str(latest.task),
        attempt_id=latest.id,
    )


def name_tasks(frames: str, task_count: int, step_name: str) -> str:
    """Such as `2 tasks of Render (frames 1-20)`."""
    which = frames and f" ({frame_noun(frames)} {frames})"
    return f"{counted(task_count, 'task')} of {step_name}{which}"
