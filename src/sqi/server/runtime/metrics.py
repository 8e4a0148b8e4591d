"""Figures for Prometheus. No label takes a job's, worker's or owner's name."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sqi.errors import UnavailableError
from sqi.model.catalog import UsagePool
from sqi.model.states import JobStatus, Outcome, Verdict, WorkerStatus
from sqi.scheduler import effects
from sqi.scheduler.entities import Attempt
from sqi.scheduler.explain.fleets import busy_and_idle
from sqi.scheduler.explain.steps import Fit, verdict_of
from sqi.scheduler.placement.pools import seats_in_use
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.feed import Feed
from sqi.server.runtime.large_work import in_thread
from sqi.server.runtime.loop import Listener, SchedulerLoop
from sqi.server.runtime.notifications.notifier import Notifier
from sqi.server.runtime.webhook import Webhook

_SHORT_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_LONG_S = (0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 24 * 3600)

Label = TypeVar("Label", bound=str)


class Metrics(Collector, Listener):
    def __init__(
        self, loop: SchedulerLoop, feed: Feed, webhook: Webhook, notifier: Notifier
    ) -> None:
        self._notifier = notifier
        self._loop, self._feed, self._webhook = loop, feed, webhook
        self._loaded_at = 0.0
        self._farm_gauges: list[Metric] = []
        self._started_count = 0
        self._outcomes = dict.fromkeys(Outcome, 0)
        self._job_ends = {status: 0 for status in JobStatus if status.is_terminal}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._dispatch_delay = self._histogram(
            "dispatch_delay", "From assigning a task until its worker has begun it", _SHORT_S
        )
        self._job_wait = self._histogram(
            "job_wait", "From a job's submission until its first assignment", _LONG_S
        )
        commit_time = self._histogram("commit", "Storing one batch of changes", _SHORT_S)
        loop.note_commit_time = commit_time.observe

    async def render(self) -> bytes:
        gauges: list[Metric] = []
        with suppress(UnavailableError):  # `sqi_ready` matters most just then
            async with self._loop.reading() as state:
                gauges = await in_thread(
                    lambda: [*_work_gauges(state), *_resource_gauges(state), *_fleet_gauges(state)]
                )
        self._farm_gauges = gauges
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        feed, webhook = self._feed, self._webhook
        yield from self._farm_gauges
        yield _gauge("ready", "1 while the farm can be changed", self._loop.is_ready)
        yield _gauge("event_sockets", "Open event sockets", feed.sockets_by_token.total())
        yield _gauge("webhook_calls_owed", "Calls not yet accepted", webhook.owed_count)
        yield CounterMetricFamily("sqi_attempts_started", "Assignments", self._started_count)
        yield CounterMetricFamily("sqi_slow_subscribers", "Sockets closed as slow", feed.slow_count)
        yield _counters("attempts_ended", "Attempts that ended", "outcome", self._outcomes)
        yield _counters("jobs_ended", "Jobs that ended", "status", self._job_ends)
        yield _counters("webhook_calls", "Webhook calls", "result", webhook.results)
        yield _gauge("notifications_owed", "Events not yet told", self._notifier.owed_count)
        yield _counters("notifications", "Events for addresses", "result", self._notifier.results)

    def state_loaded(self, state: SchedulerState) -> None:
        self._loaded_at = time.time()

    async def committed(self, batch: list[effects.Effect]) -> None:
        now = time.time()
        ended: dict[Attempt, Outcome] = {}
        waits_s: dict[str, float] = {}
        for effect in batch:
            if type(effect) is effects.InsertAttempt:
                self._started_count += 1
                job = effect.attempt.step.job
                if job.started_at == effect.attempt.started_at:
                    waits_s[job.id] = effect.attempt.started_at - job.created_at
            elif type(effect) is effects.StartHeldAttempt:
                self._started_count += 1
            elif type(effect) is effects.SaveAttempt and effect.attempt.outcome:
                ended[effect.attempt] = effect.attempt.outcome
            elif type(effect) is effects.AttemptBegan:
                if effect.attempt.started_at >= self._loaded_at:  # else it began long ago
                    self._dispatch_delay.observe(max(0.0, now - effect.attempt.started_at))
            elif type(effect) is effects.JobEnded:
                self._job_ends[effect.end.status] += 1
        for outcome in ended.values():
            self._outcomes[outcome] += 1
        for wait_s in waits_s.values():
            self._job_wait.observe(max(0.0, wait_s))

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"sqi_{name}_seconds", meaning, buckets=buckets, registry=self._registry)


def _work_gauges(state: SchedulerState) -> Iterator[Metric]:
    jobs = {status: 0 for status in JobStatus if not status.is_terminal}
    waiting = {Verdict.QUEUED: 0, Verdict.UNMATCHED: 0}
    verdicts: dict[Fit, Verdict] = {}
    running_count = 0
    for job in state.jobs.values():
        if job.status in jobs:
            jobs[job.status] += 1
        for step in job.steps:
            running_count += step.running_count
            if count := step.waiting_count + len(step.blocked):
                waiting[verdict_of(state, step, verdicts)] += count
    yield _gauges("jobs", "Jobs that have not ended", "status", jobs.items())
    yield _gauges("tasks_waiting", "Tasks that wait", "verdict", waiting.items())
    yield _gauge("tasks_running", "Tasks on workers", running_count)


def _resource_gauges(state: SchedulerState) -> Iterator[Metric]:
    workers, pools = state.workers.values(), list(state.catalog.all(UsagePool))
    states = Counter(worker.status for worker in workers)
    yield _gauges("workers", "Known workers", "state", ((it, states[it]) for it in WorkerStatus))
    yield _gauge("workers_busy", "Workers with a task", sum(bool(it.attempts) for it in workers))
    quarantined_count = sum(bool(it.quarantines) for it in workers)
    yield _gauge("workers_quarantined", "Workers kept from some work", quarantined_count)
    seats = ((pool.name, pool.max_concurrent) for pool in pools)
    yield _gauges("pool_seats", "Seats of a usage pool", "pool", seats)
    used = ((pool.name, seats_in_use(state, pool)) for pool in pools)
    yield _gauges("pool_seats_used", "Those of them in use", "pool", used)


def _fleet_gauges(state: SchedulerState) -> Iterator[Metric]:
    fleets, now = state.fleets.items(), time.time()
    workers = GaugeMetricFamily("sqi_fleet_workers", "A fleet's workers", labels=["fleet", "state"])
    for name, fleet in fleets:
        busy_count, idle_count = busy_and_idle(state, fleet)
        workers.add_metric([name, "starting"], len(fleet.awaited))
        workers.add_metric([name, "busy"], busy_count)
        workers.add_metric([name, "idle"], idle_count)
    yield workers
    most = ((name, it.max_workers) for name, it in fleets)
    yield _gauges("fleet_max_workers", "The most that a fleet may have", "fleet", most)
    failing = ((name, it.is_failing) for name, it in fleets)
    yield _gauges("fleet_failing", "1 while a fleet cannot start workers", "fleet", failing)
    controlled = ((name, it.is_controlled(now)) for name, it in fleets)
    yield _gauges("fleet_controlled", "1 while a fleet's controller runs", "fleet", controlled)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sqi_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Iterable[tuple[str, int]]) -> Metric:
    family = GaugeMetricFamily(f"sqi_{name}", meaning, labels=[label])
    for key, value in values:
        family.add_metric([str(key)], value)
    return family


def _counters(name: str, meaning: str, label: str, values: Mapping[Label, int]) -> Metric:
    family = CounterMetricFamily(f"sqi_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
