"""The real scheduler and store, driven as the server's loop and links drive them."""

import dataclasses
import inspect
import math
from functools import cache

from sqi.errors import SqiError
from sqi.model.catalog import Queue, UsagePool
from sqi.scheduler import effects, events, machine
from sqi.scheduler.lifecycle.clock import follow_clock_step
from sqi.scheduler.lifecycle.held_attempts import held_on
from sqi.scheduler.lifecycle.workers import may_be_copy
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.recall import needs_recall, recall_jobs
from sqi.store import schema
from sqi.store.commit import commit
from sqi.store.load import load_state
from tests.support.simulation.invariants import check_after_batch, check_safety
from tests.support.simulation.ledger import Ledger

LEASE_S = 30.0
FARM_EVENTS = events.LinkEvent | events.WorkerConnected | events.WorkerLost


class ModelServer:
    """Committed changes are written only when the database is about to be read.

    Each `now` is monotonic. The scheduler gets the wall clock, which is `clock_offset_s` ahead.
    """

    def __init__(self, database, policy, seen):
        self.database, self.policy, self.seen = database, policy, seen
        self.state = SchedulerState(policy, "load0")
        self.ledger = Ledger(seen)
        self.inbox = []
        self.links = {}  # by worker id
        self.heard_at = {}
        self.clock_offset_s = self._known_offset_s = 1e6
        self._latest_hellos = {}  # the link's number, by worker id
        self._moved_ids = set()  # of attempts that ran when their job changed its queue
        self._unwritten = []
        self._load_count = 0
        with database.writing() as connection:
            for table in (schema.jobs, schema.workers, schema.records, schema.history):
                connection.execute(table.delete())

    def receive(self, link, event):
        name = link.worker.name
        if isinstance(event, events.WorkerConnected) and self.links.get(name) is not link:
            if not self._admit(link, event):
                link.is_closed_by_server = True
                return
        elif isinstance(event, events.WorkerConnected):
            return  # a link has one Hello
        if isinstance(event, events.WorkerConnected | events.WorkerProblemChanged):
            link.problem = event.problem
        self.inbox.append(event)

    def _admit(self, link, hello):
        name, earlier = link.worker.name, self.links.get(link.worker.name)
        if earlier and earlier.worker is not link.worker:
            if not (earlier.is_abandoned or earlier.worker.is_cut):  # it answers the probe
                self.seen["copy refused"] += 1
                link.worker.retire()
                return False
            self.close(earlier)
        # The real loop would have applied these before a second Hello could be checked.
        if any(it.worker_id == name for it in self._hellos_of_others(hello)):
            return False
        known = self.state.workers.get(name)
        if known and name in self.heard_at and may_be_copy(known, hello):
            self.seen["copy waits"] += 1
            return False
        if self._latest_hellos.get(name, 0) > link.number:
            self.seen["overtaken hello"] += 1
            self._give_up(name)  # its list of attempts is out of date
        self._latest_hellos[name] = max(link.number, self._latest_hellos.get(name, 0))
        if earlier:
            self.close(earlier)
        self.links[name] = link
        return True

    def _hellos_of_others(self, hello):
        hellos = (it for it in self.inbox if isinstance(it, events.WorkerConnected))
        return [it for it in hellos if it.data_dir_id != hello.data_dir_id]

    def _give_up(self, name):
        if worker := self.state.workers.get(name):
            self.seen["held given up"] += len(held_on(worker))
            self.ledger.given_up_ids.update(worker.attempts, (it.id for it in held_on(worker)))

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
        return self.inbox or (timer_at is not None and timer_at <= now + self._known_offset_s)

    def run_batch(self, now):
        """Apply and commit the inbox, and return the messages to send."""
        batch = self._apply(now, will_commit=True)
        self._unwritten += [it for it in batch if isinstance(it, effects.Change)]
        return [it for it in batch if isinstance(it, effects.Send)]

    def crash_before_commit(self, now):
        self.write()
        committed = stored_state(self.state)
        self._apply(now, will_commit=False)
        self._restart(committed, now)

    def crash_before_speaking(self, now):
        # Written alone, a batch cannot hide a missing change behind an earlier one.
        self.write()
        self.run_batch(now)
        self.write()
        self._restart(stored_state(self.state), now)

    def write(self):
        if self._unwritten:
            for job, warnings in commit(self.database, self._unwritten).items():
                job.warnings = warnings
            self._unwritten = []

    def _apply(self, now, *, will_commit):
        requests, self.inbox = self.inbox, []
        now += self.clock_offset_s
        if needs_recall(self.state, requests):
            self.write()
            self.seen["recall"] += recall_jobs(self.database, self.state, requests, now)
        if step_s := self.clock_offset_s - self._known_offset_s:
            follow_clock_step(self.state, step_s)
            self._known_offset_s = self.clock_offset_s
        for number, event in enumerate(requests):
            if isinstance(event, events.WorkerLost | events.WorkerDeleted):
                self._give_up(event.worker_id)
            actor = None if isinstance(event, FARM_EVENTS) else f"person{number}"
            job = self.state.jobs.get(event.job_id) if isinstance(event, events.JobEvent) else None
            queue_id, effect_count = job and job.queue_id, len(self.state.effects)
            before = job and _job_rows(job)
            try:
                answer = machine.apply(self.state, event, now, actor)
            except SqiError:
                self.seen["refusal"] += 1
                is_same = len(self.state.effects) == effect_count and before == (
                    job and _job_rows(job)
                )
                assert is_same, "a refused request has changed something"
            else:
                self.seen[type(event).__name__] += 1
                self.seen["stall"] += getattr(event, "is_stalled", False)
                self.seen["out of memory"] += getattr(event, "is_out_of_memory", False)
                if job and job.queue_id != queue_id:
                    self._moved_ids.update(
                        it.id for step in job.steps for it in step.running.values()
                    )
                if will_commit:
                    its_effects = self.state.effects[effect_count:]
                    self.ledger.note_granted(event, actor, answer, its_effects, self.state)
            check_safety(self.state, self._moved_ids)
        batch = machine.conclude(self.state, now)
        check_safety(self.state, self._moved_ids)
        if will_commit:
            self.ledger.note_committed(batch, self.state, now)
        check_after_batch(self.state, now)
        return batch

    def _restart(self, committed, now):
        for link in self.links.values():
            link.is_closed_by_server = True
        self._load_count += 1
        self.seen["held through a crash"] += any(map(held_on, self.state.workers.values()))
        self._known_offset_s = self.clock_offset_s
        reloaded = self.state = self._load(now + self.clock_offset_s)
        if self.state.effects:  # it has shortened waits, since the clock was set back
            reloaded = self._load(math.inf)
        assert stored_state(reloaded) == committed, "the reloaded farm is not the committed one"
        self.links = {}
        self.heard_at = {it.id: now for it in self.state.workers.values() if it.attempts}
        self.run_batch(now)

    def _load(self, now):
        stored = load_state(self.database)
        state = SchedulerState(self.policy, f"load{self._load_count}", catalog=stored.catalog)
        machine.restore(state, stored.workers, stored.jobs, now)
        return state


def stored_state(state):
    """A copy of all that a restart must keep."""
    rows = {(kind, it.id): it for kind in (UsagePool, Queue) for it in state.catalog.all(kind)}
    for worker in state.workers.values():
        rows["worker", worker.id] = _fields(worker)
    for job in state.jobs.values():
        # Otherwise it is loaded only because another job needs its frames.
        if not job.status.is_terminal or any(step.running for step in job.steps):
            rows |= _job_rows(job)
    return rows


def _job_rows(job):
    rows = {("job", job.id): _fields(job)}
    for step in job.steps:
        rows["step", job.id, step.order] = _fields(step)
        rows["waiting", job.id, step.order] = step.waiting | step.delayed
        rows["tasks", job.id, step.order] = step.space, step.blocked.copy(), set(step.running)
        for attempt in step.running.values():
            rows["attempt", attempt.id] = _fields(attempt), [it.id for it in attempt.followers]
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
