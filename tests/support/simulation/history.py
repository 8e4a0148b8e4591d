"""One seeded history: a spell of faults and requests, then calm until all work has ended."""

import itertools
from random import Random

from sqi.model.states import JobStatus, Outcome, StepStatus
from sqi.scheduler import effects, events
from sqi.scheduler.state import Policy
from tests.support.builders import change, submission, usage_pool
from tests.support.simulation.model_server import ModelServer
from tests.support.simulation.model_worker import ModelWorker
from tests.support.simulation.network import arrivals
from tests.support.simulation.random_farms import Wish

FAULTY_TURNS = 40
MOST_CALM_TURNS = 300
SOUND = [Outcome.SUCCEEDED] * 9 + [Outcome.FAILED, Outcome.DEFERRED, Outcome.LOST]
BROKEN = [Outcome.FAILED]
FAULTS = ["cut"] * 3 + ["reset"] * 2 + ["kill", "drain", "trouble", "freeze", "copy", "clock"]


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
        self.workers = [
            ModelWorker(f"worker{number}", random, random.choice([SOUND] * 4 + [BROKEN]))
            for number in range(random.randint(1, 4))
        ]
        self.links = []
        self.steps = {}  # the task count and wish of each, by job id
        self.now = 1000.0
        self.is_faulty = True
        self._numbers = itertools.count(1)

    def play(self):
        random, server = self.random, self.server
        pools = usage_pool("floating", random.randint(1, 2)), usage_pool("node-locked", 1, "host")
        server.inbox += [events.RecordSaved(pool, is_new=True) for pool in pools]
        server.inbox += [self._submission(), self._submission()]
        server.run_batch(self.now)
        for _ in range(FAULTY_TURNS):
            self.now += random.choice([0.1, 1, 1, 4, 12, 35])
            if random.random() < 0.45:
                self._disturb(random.choice(self.workers))
            while random.random() < 0.22:
                server.inbox.append(self._request())
            self._turn()
        self._calm_down()
        server.write()
        server.ledger.check_stored(server.database)
        really_succeeded = set().union(*(it.succeeded_ids for it in self.workers))
        assert really_succeeded.issuperset(server.ledger.successes.values())

    def _submission(self):
        random, job_id = self.random, f"job{next(self._numbers)}"
        awaited = (random.choice([*self.steps]),) if self.steps and random.random() < 0.25 else ()
        steps = self.steps[job_id] = [
            (random.randint(1, 6), self._wish()) for _ in range(random.choice([1, 1, 2, 3]))
        ]
        planned = [
            (count, wish.requirements(), *(it for it in range(order) if random.random() < 0.6))
            for order, (count, wish) in enumerate(steps)
        ]
        fields = {"owner": random.choice("ab"), "priority": random.choice([50, 50, 70])}
        return submission(job_id, *planned, now=self.now, depends_on=awaited, **fields)

    def _wish(self):
        """Mostly one that can be met, since little can go wrong with the others."""
        for _ in range(4):
            wish = Wish.draw(self.random)
            if any(wish.is_met_by(it.machine) for it in self.workers):
                break
        return wish

    def _request(self):
        random = self.random
        if random.random() < 0.25:
            return self._submission()
        job_id, name = random.choice([*self.steps]), random.choice(self.workers).name
        order = random.randrange(len(self.steps[job_id]))
        task = job_id, order, random.randrange(self.steps[job_id][order][0])
        return random.choice(
            [
                events.JobCanceled(job_id),
                events.JobRetried(job_id),
                events.JobRetried(job_id),
                events.JobDeleted(job_id),
                change(job_id, paused=random.random() < 0.6),
                change(job_id, priority=random.choice([30, 50, 70])),
                events.TaskCanceled(*task),
                events.TaskRetried(*task),
                events.WorkerSwitched(name, disabled=random.random() < 0.5),
                events.WorkerReleased(name),
                events.WorkerDeleted(name),
            ]
        )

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
            worker.work(is_faulty=self.is_faulty)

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
            if isinstance(message, effects.SendAssignment):
                self._check_fit(message.attempt.step, link.machine)
                assert not link.problem, "a worker that has said it is in trouble got a task"
                self._check_runs_once(message.attempt)
            self.seen[type(message).__name__] += 1
        for worker in server.state.workers.values():
            self.seen["quarantine"] += len(worker.quarantines)
            self.seen["stray attempt"] += len(worker.stray_attempt_ids)
            self.seen["worker backoff"] += worker.backoff_count > 1
        for job in server.state.jobs.values():
            failure_count = sum(it.failure_counts[job.id] for it in self.workers)
            assert job.failed_attempts <= failure_count, "a task paid for its worker's trouble"
            self.seen["parked"] += bool(job.park_reason)
            self.seen["blocked"] += bool(job.awaiting)
        return None

    def _check_runs_once(self, attempt):
        for worker in self.workers:
            for other_id, task in worker.running_tasks().items():
                if task == attempt.task_key:
                    assert other_id in self.server.ledger.given_up_ids, "a task runs twice at once"

    def _wish_of(self, step):
        return self.steps[step.job.id][step.order][1]

    def _check_fit(self, step, machine):
        assert self._wish_of(step).is_met_by(machine), "a task is on an unfit worker"
        before = (step.job.steps[order] for order in step.depends_on)
        assert all(len(it.succeeded) == it.task_count for it in before), "a task started too early"

    def _calm_down(self):
        self.is_faulty, server = False, self.server
        for worker in server.state.workers.values():
            if worker.disabled:
                server.inbox.append(events.WorkerSwitched(worker.id, disabled=False))
        for _ in range(MOST_CALM_TURNS):
            for job in server.state.jobs.values():
                if job.status == JobStatus.PAUSED:  # a late deferral may pause it again
                    server.inbox.append(change(job.id, paused=False))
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
        return not any(self._can_run(step) for job in state.jobs.values() for step in job.steps)

    def _can_run(self, step):
        wish, before = self._wish_of(step), [step.job.steps[it] for it in step.depends_on]
        return (
            step.ended_count < step.task_count
            and all(it.status == StepStatus.COMPLETED for it in before)
            and not step.job.awaiting
            and "undefined" not in wish.pools
            and any(wish.is_met_by(it.machine) for it in self.workers if not it.is_retired)
        )
