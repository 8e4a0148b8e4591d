"""The real scheduler and store, driven as the server's loop and links drive them."""

import dataclasses
import inspect
from functools import cache

from sqi.errors import SqiError
from sqi.model.catalog import UsagePool
from sqi.scheduler import effects, events, machine
from sqi.scheduler.state import SchedulerState
from sqi.store import schema
from sqi.store.commit import commit
from sqi.store.load import load_jobs, load_state
from tests.support.simulation.invariants import check_nobody_idles, check_safety
from tests.support.simulation.ledger import Ledger

LEASE_S = 30.0


class ModelServer:
    """Committed changes are written only when the database is about to be read."""

    def __init__(self, database, policy, seen):
        self.database, self.policy, self.seen = database, policy, seen
        self.state = SchedulerState(policy, "load0")
        self.ledger = Ledger()
        self.inbox = []
        self.links = {}  # by worker id
        self.heard_at = {}
        self._unwritten = []
        self._load_count = 0
        with database.writing() as connection:
            for table in (schema.jobs, schema.workers, schema.records):
                connection.execute(table.delete())

    def receive(self, link, event):
        name = link.worker.name
        if isinstance(event, events.WorkerConnected) and self.links.get(name) is not link:
            if earlier := self.links.get(name):
                self.seen["overtaken hello"] += earlier.number > link.number
                self.close(earlier)
            self.links[name] = link
        elif isinstance(event, events.WorkerConnected):
            return  # a link has one Hello
        self.inbox.append(event)

    def close(self, link):
        link.is_closed_by_server = True
        if self.links.get(link.worker.name) is link:
            del self.links[link.worker.name]
            self.inbox.append(events.WorkerDisconnected(link.worker.name, link.number))

    def expire_leases(self, now):
        for name in [name for name, at in self.heard_at.items() if at < now - LEASE_S]:
            del self.heard_at[name]
            if link := self.links.get(name):
                self.close(link)
            self.inbox.append(events.WorkerLost(name))

    def is_woken(self, now):
        timer_at = machine.next_timer_at(self.state)
        return self.inbox or (timer_at is not None and timer_at <= now)

    def run_batch(self, now):
        """Apply and commit the inbox, and return the messages to send."""
        granted, batch = self._apply(now)
        self._unwritten += [it for it in batch if isinstance(it, effects.Change)]
        for event in granted:
            self.ledger.note_granted(event)
        self.ledger.note_committed(batch, self.state)
        return [it for it in batch if isinstance(it, effects.Send)]

    def crash_before_commit(self, now):
        self.write()
        committed = stored_state(self.state)
        self._apply(now)
        self._restart(committed, now)

    def crash_before_speaking(self, now):
        # Written alone, a batch cannot hide a missing change behind an earlier one.
        self.write()
        self.run_batch(now)
        self.write()
        self._restart(stored_state(self.state), now)

    def write(self):
        if self._unwritten:
            commit(self.database, self._unwritten)
            self._unwritten = []

    def _apply(self, now):
        requests, self.inbox = self.inbox, []
        tried = set()
        while absent := sorted(machine.absent_job_ids(self.state, requests) - tried):
            tried.update(absent)
            self.write()
            recalled = load_jobs(self.database, absent)
            self.seen["recall"] += len(recalled)
            machine.restore(self.state, [], recalled, now)
        granted = []
        for event in requests:
            try:
                machine.apply(self.state, event, now)
            except SqiError:
                self.seen["refusal"] += 1
            else:
                granted.append(event)
                self.seen[type(event).__name__] += 1
            check_safety(self.state)
        batch = machine.conclude(self.state, now)
        check_safety(self.state)
        check_nobody_idles(self.state, now)
        return granted, batch

    def _restart(self, committed, now):
        for link in self.links.values():
            link.is_closed_by_server = True
        self._load_count += 1
        stored = load_state(self.database)
        self.state = SchedulerState(self.policy, f"load{self._load_count}", catalog=stored.catalog)
        machine.restore(self.state, stored.workers, stored.jobs, now)
        assert stored_state(self.state) == committed, "the reloaded farm is not the committed one"
        self.links = {}
        self.heard_at = {it.id: now for it in self.state.workers.values() if it.attempts}
        self.run_batch(now)


def stored_state(state):
    """A copy of all that a restart must keep."""
    rows = {("pool", it.id): it for it in state.catalog.all(UsagePool)}
    for worker in state.workers.values():
        rows["worker", worker.id] = _fields(worker)
    for job in state.jobs.values():
        rows["job", job.id] = _fields(job)
        for step in job.steps:
            rows["step", job.id, step.order] = _fields(step)
            rows["waiting", job.id, step.order] = step.waiting | step.delayed
            for attempt in step.running.values():
                rows["attempt", attempt.id] = _fields(attempt)
            for index, retry in step.retry_states.items():
                lost = retry.lost_attempt and _fields(retry.lost_attempt)
                rows["retry", step.task_key(index)] = _fields(retry), lost
    return rows


def _fields(source):
    """Taken from the class and not from its table, so that a field without a column shows."""
    values = {name: getattr(source, name) for name in stored_fields(type(source))}
    plain = {name: it for name, it in values.items() if name not in ("job", "step", "lost_attempt")}
    return {name: it.copy() if hasattr(it, "copy") else it for name, it in plain.items()}


@cache
def stored_fields(kind):
    source = inspect.getsource(kind).partition("# Derived")[0]
    return [it.name for it in dataclasses.fields(kind) if f"\n    {it.name}:" in source]
