"""One seeded history: a spell of faults and requests, then calm until all work has ended."""

import itertools
from random import Random

from sqi.model.catalog import FarmRecord
from sqi.model.states import JobStatus, Outcome
from sqi.scheduler import effects, events
from sqi.scheduler.lifecycle.held_attempts import held_on
from sqi.scheduler.lifecycle.time_limits import limits_of
from sqi.scheduler.state import Policy
from tests.support.builders import change, usage_pool
from tests.support.simulation.calm import Calm
from tests.support.simulation.model_server import ModelServer
from tests.support.simulation.model_worker import ModelWorker
from tests.support.simulation.network import arrivals
from tests.support.simulation.random_jobs import QUEUE_CAPS, Requester

FAULTY_TURNS = 40
MOST_CALM_TURNS = 300
REQUEST_CHANCES = [0.12, 0.2, 0.2, 0.4]  # of one more in a turn
TURNS_S = [0.1, 1, 1, 4, 12, 35]
BRISK_TURNS_S = TURNS_S + [0.1, 1] * 5
SOUND = [Outcome.SUCCEEDED] * 9 + [Outcome.FAILED, Outcome.DEFERRED, Outcome.LOST]
BROKEN = [Outcome.FAILED]
FAULTS = ["cut"] * 3 + ["reset"] * 2
FAULTS += ["kill", "drain", "trouble", "freeze", "hang", "copy", "clock"]


class History:
    def __init__(self, seed, database, seen):
        random = self.random = Random(seed)
        policy = Policy(
            max_attempts=random.choice([1, 3, 3]),
            retry_delay_s=random.choice([0, 5]),
            max_lost_attempts=random.choice([2, 5]),
            other_worker_wait_s=random.choice([20, 300]),
            quarantine_after=random.choice([0, 1, 2, 3]),
            quarantine_s=random.choice([40, 600]),
            max_backoffs=random.choice([1, 2, 300]),
        )
        self.seen = seen
        self.server = ModelServer(database, policy, seen)
        # A brisk history has longer steps of short tasks, so that workers come to hold some.
        is_brisk = self.is_brisk = random.random() < 0.3
        tasks_s = [0.03, 1, 1] if is_brisk else [None, 1, 60]
        self.workers = [
            ModelWorker(
                f"worker{number}",
                random,
                random.choice([SOUND] * 4 + [BROKEN]),
                random.choice(tasks_s),
            )
            for number in range(random.randint(1, 2 if is_brisk else 4))
        ]
        self.links = []
        self.ledger = self.server.ledger
        self.requester = Requester(random, self.workers, self.ledger, 14 if is_brisk else 6)
        self.calm = Calm(self.ledger.books, self.requester.steps, self.workers)
        self.now = 1000.0
        self.is_faulty = True
        self._numbers = itertools.count(1)

    def play(self):
        random, server = self.random, self.server
        pools = usage_pool("floating", random.randint(1, 2)), usage_pool("node-locked", 1, "host")
        farm = FarmRecord(id="default", name="default", created_at=0, updated_at=0)
        server.inbox += [events.RecordSaved(it, is_new=True) for it in (*pools, farm)]
        server.inbox += [self.requester.queue(name, is_new=True) for name in QUEUE_CAPS]
        server.inbox += [self.requester.submission(self.now) for _ in range(2)]
        server.run_batch(self.now)
        request_chance = random.choice(REQUEST_CHANCES)
        for _ in range(FAULTY_TURNS):
            self.now += random.choice(BRISK_TURNS_S if self.is_brisk else TURNS_S)
            if random.random() < (0.25 if self.is_brisk else 0.45):
                self._disturb(random.choice(self.workers))
            while random.random() < request_chance:
                server.inbox.append(self.requester.request(self.now))
            held = [it for each in server.state.workers.values() for it in held_on(each)]
            if held and random.random() < 0.15:
                server.inbox.append(self.requester.request_against(random.choice(held), self.now))
            self._turn()
        self._calm_down()
        server.write()
        self.calm.check_unended(server.state, self.now + server.clock_offset_s)
        self.calm.check_revived(self.ledger.check_stored(server.database))
        really_succeeded = set().union(*(it.succeeded_ids for it in self.workers))
        assert really_succeeded.issuperset(self.ledger.successes)

    def _disturb(self, worker):
        random = self.random
        fault = random.choice(FAULTS)
        self.seen[fault] += 1
        if fault == "cut":
            worker.is_cut = True
        elif fault == "reset":
            worker.link = None
        elif fault == "kill":
            worker.die()
        elif fault == "trouble":
            worker.set_trouble(is_troubled=True, is_told=random.random() < 0.7)
        elif fault == "freeze":
            worker.freeze_runners()
        elif fault == "hang":
            worker.hang_runners()
        elif fault == "copy":
            self.workers.append(worker.copy(next(self._numbers)))
        elif fault == "clock":
            self._set_clock()
        elif worker.is_alive:
            worker.drain()

    def _set_clock(self):
        self.server.clock_offset_s += self.random.choice([-20000, -3600, -20, 20, 3600])

    def _happens(self, chance):
        """Of something that is certain once the faults have stopped."""
        return not self.is_faulty or self.random.random() < chance

    def _turn(self):
        for worker in self.workers:
            self._run_worker(worker)
        for link in self.random.sample(self.links, len(self.links)):
            self._carry(link)
        for worker in self.workers:
            while worker.started_held_ids:
                self._check_runs_once(worker.started_held_ids.pop())
        self.server.expire_leases(self.now)
        if self.server.is_woken(self.now):
            self._run_server()

    def _run_worker(self, worker):
        if worker.is_retired:
            return
        if worker.is_troubled and self._happens(0.15):
            worker.set_trouble(is_troubled=False)
        if worker.is_cut and self._happens(0.25):
            worker.is_cut = False
        if not worker.is_alive and self._happens(0.6):
            if self.is_faulty and not worker.journal and self.random.random() < 0.2:
                worker.refit()
            worker.start()
        if worker.is_alive:
            if worker.link is None and self._happens(0.8):
                self.links.append(worker.connect(next(self._numbers)))
            elif worker.is_cut and self.random.random() < 0.3:
                worker.link = None  # its heartbeats found no answer
            if not self.is_faulty:
                worker.end_hangs(self._has_no_time_limit)
            worker.work(self.now, is_faulty=self.is_faulty)

    def _has_no_time_limit(self, job_id):
        limits, book = self.ledger.limits, self.ledger.books[job_id]
        return not any(
            limits.limit_s(book, it) for it in ("timeout_seconds", "stall_timeout_seconds")
        )

    def _carry(self, link):
        worker, server = link.worker, self.server
        if worker.is_cut or (link.is_abandoned and not self._happens(0.4)):
            return
        if link.is_abandoned and self.random.random() < 0.5:
            link.up.clear()
        if not link.is_abandoned:
            for message in arrivals(link.down, self.random, is_faulty=self.is_faulty):
                worker.receive(message)
        if not link.is_closed_by_server:
            for event in arrivals(link.up, self.random, is_faulty=self.is_faulty):
                if not link.is_closed_by_server:
                    server.receive(link, event)
            if server.links.get(worker.name) is link:
                server.heard_at[worker.name] = self.now
        if link.is_closed_by_server or (link.is_abandoned and not link.up):
            server.close(link)
            self.links.remove(link)
            if not link.is_abandoned:
                worker.link = None

    def _run_server(self):
        server, dice = self.server, self.random.random() if self.is_faulty else 1
        if dice < 0.01:
            self._set_clock()  # by the crash that follows
        if dice < 0.025:
            self.seen["crash before commit"] += 1
            return server.crash_before_commit(self.now)
        if dice < 0.05:
            self.seen["crash before speaking"] += 1
            return server.crash_before_speaking(self.now)
        links = {link.number: link for link in server.links.values()}
        for message in server.run_batch(self.now):
            if link := links.get(message.connection):
                link.down.append(message)
            if link and isinstance(message, effects.SendAssignment | effects.SendStallLimit):
                attempt = message.attempt
                _, link.stall_limits_s[attempt.id] = limits_of(server.state, attempt.step.job)
            if isinstance(message, effects.SendAssignment):
                self._check_fit(message.attempt, link.machine)
                assert not link.problem, "a worker that has said it is in trouble got a task"
                link.follows_ids[message.attempt.id] = message.attempt.follows_id
                self._check_runs_once(message.attempt.id)
            self.seen[type(message).__name__] += 1
        for worker in server.state.workers.values():
            if link := links.get(worker.connection):
                self._check_stall_limits(worker, link)
            self.seen["quarantine"] += len(worker.quarantines)
            self.seen["stray attempt"] += len(worker.stray_attempt_ids)
            self.seen["worker backoff"] += worker.backoff_count > 1
        for job in server.state.jobs.values():
            failure_count = sum(it.failure_counts[job.id] for it in self.workers)
            failure_count += self.ledger.limits.timeout_counts[job.id]
            assert job.failed_attempts <= failure_count, "a task paid for its worker's trouble"
            self.seen["parked"] += bool(job.park_reason)
            self.seen["blocked"] += bool(job.awaiting)
            self.seen["awaits frames"] += any(step.blocked for step in job.steps)
        return None

    def _check_stall_limits(self, worker, link):
        for attempt in worker.attempts.values():
            if not (attempt.stopping or attempt.is_timed_out):
                book = self.ledger.books[attempt.step.job.id]
                limit_s = self.ledger.limits.limit_s(book, "stall_timeout_seconds")
                assert link.stall_limits_s.get(attempt.id) == limit_s, "a stall limit is not told"

    def _check_runs_once(self, attempt_id):
        run, given_up_ids = self.ledger.runs[attempt_id], self.ledger.given_up_ids
        for other_id in (it for worker in self.workers for it in worker.running_ids()):
            other = self.ledger.runs[other_id]
            if other is not run and other.step is run.step and other.pictures & run.pictures:
                assert given_up_ids & {attempt_id, other_id}, "a task runs twice at once"

    def _check_fit(self, attempt, machine):
        step = attempt.step
        wish = self.requester.steps[step.job.id][step.order].wish
        assert wish.is_met_by(machine), "a task is on an unfit worker"
        had_mb = getattr(step.retry_states.get(attempt.task_index), "exhausted_memory_mb", 0)
        assert machine.ram_mb > had_mb, "a task is tried again with no more memory"
        assert machine.ram_mb >= step.measured.memory.least_mb, "a worker is known to be too small"

    def _calm_down(self):
        self.is_faulty, server = False, self.server
        for worker in server.state.workers.values():
            if worker.disabled:
                server.inbox.append(events.WorkerSwitched(worker.id, disabled=False))
        for _ in range(MOST_CALM_TURNS):
            for job in server.state.jobs.values():
                if job.status == JobStatus.PAUSED:  # a late deferral may pause it again
                    server.inbox.append(change(job.id, paused=False))
                elif self.calm.lacks_memory(job):
                    self.seen["lacks memory"] += 1
                    server.inbox.append(events.JobRetried(job.id))
            self.now += 25
            self._turn()
            if self._is_finished():
                return
        raise AssertionError("work that can run has not ended")

    def _is_finished(self):
        state = self.server.state
        if any(it.journal for it in self.workers) or any(
            it.attempts for it in state.workers.values()
        ):
            return False
        is_paused = any(it.status == JobStatus.PAUSED for it in state.jobs.values())
        return not (is_paused or any(map(self.calm.can_run, state.jobs.values())))
