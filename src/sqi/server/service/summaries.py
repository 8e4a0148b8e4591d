"""Sums over the whole farm, which cost more the larger it is."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, cast

from sqi.model.matching.requirements import VCPU
from sqi.model.worker_condition import WorkerCondition, condition_of
from sqi.protocol import api
from sqi.scheduler.entities import Absence, Job, WorkerClass
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.explanations import get_demand
from sqi.server.service.workers import applications_of

Result = TypeVar("Result")

# A sum is reused for this many times what it took, so all open pages together cost the farm 1%.
_REUSE_FACTOR = 100
_LONGEST_REUSE_S = 10.0
_FEWEST_TO_HAVE_A_NORM = 3


@dataclass(kw_only=True)
class Overview:
    demand: api.Demand
    tasks: Counter[str] = field(default_factory=Counter)  # running, waiting, failed
    jobs: Counter[str] = field(default_factory=Counter)  # busy, waiting, failing
    job_ids: dict[str, list[str]] = field(default_factory=dict)  # the most urgent first
    # These count the workers that take tasks or still run some.
    busy_count: int = 0
    idle_count: int = 0
    vcpu: float = 0
    reserved_vcpu: float = 0
    # These count all workers.
    conditions: Counter[str] = field(default_factory=Counter)  # with `stopping` apart from `online`
    troubled_ids: list[str] = field(default_factory=list)  # the unhealthy, then the quarantined

    @property
    def takes_work(self) -> bool:
        return bool(self.conditions["online"] or self.conditions["quarantined"])


@dataclass(frozen=True)
class MatrixRow:
    worker_id: str
    name: str
    condition: WorkerCondition
    applications: dict[str, list[str]]
    odd: frozenset[str]  # applications in which it differs from most workers


@dataclass(frozen=True)
class Matrix:
    applications: list[str]
    rows: list[MatrixRow]  # the odd ones first


async def get_overview(backend: Backend) -> Overview:
    return await reused(backend, "overview", _overview)


async def get_matrix(backend: Backend) -> Matrix:
    return await reused(backend, "matrix", _matrix)


async def reused(
    backend: Backend, key: Hashable, work: Callable[[Backend], Awaitable[Result]]
) -> Result:
    kept: tuple[float, Any] | None = backend.summaries.get(key)
    if kept is None or kept[0] <= time.monotonic():
        started_s = time.process_time()
        result = await work(backend)
        reuse_s = min(_LONGEST_REUSE_S, _REUSE_FACTOR * (time.process_time() - started_s))
        now_s = time.monotonic()
        backend.summaries = {name: it for name, it in backend.summaries.items() if it[0] > now_s}
        kept = backend.summaries[key] = now_s + reuse_s, result
    return cast("Result", kept[1])


async def _overview(backend: Backend) -> Overview:
    overview = Overview(demand=await get_demand(backend))

    def count(state: SchedulerState) -> None:
        _count_jobs(state, overview)
        _count_workers(state, overview)

    await backend.view_farm(count)
    return overview


def _count_workers(state: SchedulerState, overview: Overview) -> None:
    troubled: dict[str, list[str]] = {"unhealthy": [], "quarantined": []}
    for worker in state.workers.values():
        condition = "stopping" if worker.absence is Absence.STOPPING else condition_of(worker)
        overview.conditions[condition] += 1
        if condition in troubled:
            troubled[condition].append(worker.id)
        if worker.attempts and worker.connection is not None:
            overview.busy_count += 1
        elif worker.takes_work:
            overview.idle_count += 1
        else:
            continue
        overview.vcpu += worker.offer.amounts[VCPU]
        overview.reserved_vcpu += worker.usage.reserved.get(VCPU, 0)
    overview.troubled_ids = troubled["unhealthy"] + troubled["quarantined"]


def _count_jobs(state: SchedulerState, overview: Overview) -> None:
    groups: dict[str, list[Job]] = {"busy": [], "waiting": [], "failing": []}
    for job in state.jobs.values():
        if job.status.is_terminal:
            continue
        running = sum(step.running_count for step in job.steps)
        overview.tasks["running"] += running
        overview.tasks["failed"] += sum(len(step.failed) for step in job.steps)
        overview.tasks["waiting"] += sum(it.waiting_count for it in job.steps)
        groups["busy" if running else "waiting"].append(job)
        if job.park_reason or any(it.failed or it.delayed for it in job.steps):
            groups["failing"].append(job)
    for name, jobs in groups.items():
        overview.jobs[name] = len(jobs)
        jobs.sort(key=lambda job: job.effective_priority, reverse=True)
        overview.job_ids[name] = [job.id for job in jobs]


async def _matrix(backend: Backend) -> Matrix:
    return await backend.view_farm(_compare_workers)


def _compare_workers(state: SchedulerState) -> Matrix:
    by_class: dict[WorkerClass, dict[str, list[str]]] = {
        it: applications_of(worker.profile, worker.offer)
        for it in state.worker_classes.values()
        for worker in islice(it.members, 1)
    }
    names = sorted({name for applications in by_class.values() for name in applications})
    norms = {}
    for name in names:
        tally: Counter[tuple[str, ...] | None] = Counter()
        for worker_class, applications in by_class.items():
            tally[_holding(applications, name)] += len(worker_class.members)
        holding, count = tally.most_common(1)[0]
        if len(state.workers) >= _FEWEST_TO_HAVE_A_NORM and count > len(state.workers) / 2:
            norms[name] = holding
    rows = []
    for worker_class, applications in by_class.items():
        odd = frozenset(it for it, norm in norms.items() if _holding(applications, it) != norm)
        rows += [
            MatrixRow(it.id, it.profile.name, condition_of(it), applications, odd)
            for it in worker_class.members
        ]
    return Matrix(names, sorted(rows, key=lambda row: (not row.odd, row.name, row.worker_id)))


def _holding(applications: dict[str, list[str]], name: str) -> tuple[str, ...] | None:
    return tuple(applications[name]) if name in applications else None
