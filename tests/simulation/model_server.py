"""The real scheduler and store, driven as `sqi.server.loop` and `sqi.server.links` drive them."""

from sqi.errors import SqiError
from sqi.model.catalog import UsagePool
from sqi.scheduler import effects, events, machine
from sqi.scheduler.state import Farm
from sqi.store import schema
from sqi.store.commit import commit
from sqi.store.load import load_farm, load_jobs
from tests.simulation.invariants import check_nobody_idles, check_safety
from tests.simulation.ledger import Ledger

LEASE_S = 30.0


class ModelServer:
    """Committed changes are written only when the database is about to be read."""

    def __init__(self, database, policy, seen):
        self.database, self.policy, self.seen = database, policy, seen
        self.farm = Farm(policy, "load0")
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
        timer_at = machine.next_timer_at(self.farm)
        return self.inbox or (timer_at is not None and timer_at <= now)

    def run_batch(self, now):
        """Apply and commit the inbox, and return the messages to send."""
        granted, batch = self._apply(now)
        self._unwritten += [it for it in batch if isinstance(it, effects.Change)]
        for event in granted:
            self.ledger.note_granted(event)
        self.ledger.note_committed(batch, self.farm)
        return [it for it in batch if isinstance(it, effects.Send)]

    def crash_before_commit(self, now):
        self.write()
        committed = stored_state(self.farm)
        self._apply(now)
        self._restart(committed, now)

    def crash_before_speaking(self, now):
        # Written alone, a batch cannot hide a missing change behind an earlier one.
        self.write()
        self.run_batch(now)
        self.write()
        self._restart(stored_state(self.farm), now)

    def write(self):
        if self._unwritten:
            commit(self.database, self._unwritten)
            self._unwritten = []

    def _apply(self, now):
        requests, self.inbox = self.inbox, []
        tried = set()
        while absent := sorted(machine.absent_job_ids(self.farm, requests) - tried):
            tried.update(absent)
            self.write()
            recalled = load_jobs(self.database, absent)
            self.seen["recall"] += len(recalled)
            machine.restore(self.farm, [], recalled, now)
        granted = []
        for event in requests:
            try:
                machine.apply(self.farm, event, now)
            except SqiError:
                self.seen["refusal"] += 1
            else:
                granted.append(event)
                self.seen[type(event).__name__] += 1
            check_safety(self.farm)
        batch = machine.conclude(self.farm, now)
        check_safety(self.farm)
        check_nobody_idles(self.farm, now)
        return granted, batch

    def _restart(self, committed, now):
        for link in self.links.values():
            link.is_closed_by_server = True
        self._load_count += 1
        stored = load_farm(self.database)
        self.farm = Farm(self.policy, f"load{self._load_count}", catalog=stored.catalog)
        machine.restore(self.farm, stored.workers, stored.jobs, now)
        assert stored_state(self.farm) == committed, "the reloaded farm is not the committed one"
        self.links = {}
        self.heard_at = {it.id: now for it in self.farm.workers.values() if it.attempts}
        self.run_batch(now)


def stored_state(farm):
    """A copy of all that a restart must keep."""
    state = {("pool", it.id): it for it in farm.catalog.all(UsagePool)}
    for worker in farm.workers.values():
        state["worker", worker.id] = _fields(worker, schema.workers)
    for job in farm.jobs.values():
        state["job", job.id] = _fields(job, schema.jobs)
        for step in job.steps:
            state["step", job.id, step.order] = _fields(step, schema.steps)
            state["waiting", job.id, step.order] = step.waiting | step.delayed
            for attempt in step.running.values():
                state["attempt", attempt.id] = _fields(attempt, schema.attempts)
            for index, setback in step.setbacks.items():
                lost = setback.lost_attempt and _fields(setback.lost_attempt, schema.attempts)
                state["setback", step.task_key(index)] = _fields(setback, schema.setbacks), lost
    return state


def _fields(source, table):
    values = {it.name: getattr(source, it.name, None) for it in table.c}
    return {name: it.copy() if hasattr(it, "copy") else it for name, it in values.items()}
