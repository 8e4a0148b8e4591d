"""A worker as the server meets it, after `sqi.worker.attempts` and `sqi.worker.agent`."""

from collections import Counter
from dataclasses import dataclass, replace

from sqi.model.attempt_usage import AttemptUsage
from sqi.model.matching.offer import make_offer
from sqi.model.states import Outcome
from sqi.scheduler import effects, events
from tests.support.simulation.invariants import check_not_oversubscribed
from tests.support.simulation.network import Link
from tests.support.simulation.random_farms import Machine


@dataclass
class Entry:
    """An attempt in the journal, where it stays until it is acknowledged."""

    task: object
    allotment: object
    outcome: Outcome | None = None
    session_is_open: bool = False
    must_stop: bool = False
    frozen_turns: int = 0  # until the agent's deadline, when it kills a runner that does not answer
    is_hung: bool = False  # it prints nothing and never ends, but it can be stopped
    silent_since: float | None = None
    stall_limit_s: int = 0
    is_stalled: bool = False
    follows_id: str | None = None  # until it starts
    usage: AttemptUsage | None = None
    is_out_of_memory: bool = False

    @property
    def is_held(self):
        return self.follows_id is not None and self.outcome is None


class ModelWorker:
    def __init__(self, name, random, outcomes, task_s):
        """`task_s` is what it measures. With None it is too old to measure or to hold."""
        self.name, self.random, self.outcomes, self.task_s = name, random, outcomes, task_s
        self.started_held_ids = []
        self.journal = {}
        self.data_dir_id = name
        self.succeeded_ids = set()
        self.failure_counts = Counter()  # of tasks that really failed, by job id
        self.problem = ""
        self.is_troubled = self.is_retired = False
        self.link = None
        self.start_count = 0
        self.is_alive = self.is_cut = self.is_draining = self.is_welcome = False
        self.refit()

    def refit(self):
        self.machine = Machine.draw(self.random)
        self.profile = self.machine.profile(self.name)
        self.offer = make_offer(self.profile)

    def start(self):
        self.start_count += 1
        self.is_alive, self.is_draining = True, False

    def die(self):
        self.is_alive, self.link = False, None
        self.journal = {key: it for key, it in self.journal.items() if not it.is_held}
        for entry in self.journal.values():
            entry.outcome, entry.session_is_open = entry.outcome or Outcome.LOST, False

    def retire(self):
        """The server has refused it, and nobody starts it again."""
        self.die()
        self.journal, self.is_retired = {}, True

    def copy(self, number):
        twin = ModelWorker(self.name, self.random, self.outcomes, self.task_s)
        twin.machine, twin.profile, twin.offer = self.machine, self.profile, self.offer
        twin.data_dir_id = f"copy{number}"
        twin.journal = {key: replace(entry) for key, entry in self.journal.items()}
        twin.die()
        return twin

    def set_trouble(self, *, is_troubled, is_told=True):
        """It hands back what the trouble hits, and may fail to say why."""
        self.is_troubled = is_troubled
        self.problem = "the disk is full" if is_troubled and is_told else ""
        self._send(events.WorkerProblemChanged, self.problem)
        if is_troubled:
            self._return_held()
        for attempt_id in self.running_ids() if is_troubled else ():
            if self.random.random() < 0.5:
                self._end(attempt_id, Outcome.RETURNED)

    def freeze_runners(self):
        for attempt_id in self.running_ids():
            self.journal[attempt_id].frozen_turns = self.random.randint(2, 8)

    def hang_runners(self):
        for attempt_id in self.running_ids():
            self.journal[attempt_id].is_hung = True

    def end_hangs(self, is_chosen):
        """In the jobs for whose ids it is true."""
        for entry in self.journal.values():
            entry.is_hung = entry.is_hung and not is_chosen(entry.task.job_id)

    def drain(self):
        """The first signal lets tasks finish, and the second hands them back."""
        if self.is_draining:
            for attempt_id in self.running_ids():
                self._end(attempt_id, Outcome.RETURNED)
        self.is_draining = True
        self._return_held()
        self._send(events.WorkerDraining)

    def connect(self, number):
        self.link, self.is_welcome = Link(number, self, self.machine), False
        self._return_held()
        hello = events.WorkerConnected(
            worker_id=self.name,
            connection=number,
            incarnation=f"{self.data_dir_id}-{self.start_count}",
            data_dir_id=self.data_dir_id,
            problem=self.problem,
            profile=self.profile,
            attempt_ids=tuple(self.journal),
            draining=self.is_draining,
            holds_next_attempts=self.task_s is not None,
        )
        self.link.up.append(hello)
        return self.link

    def work(self, now, *, is_faulty):
        """It renders whether or not it has a link."""
        for attempt_id, entry in self.journal.items():
            if entry.is_held or (is_faulty and self.random.random() < 0.55):
                continue
            if entry.outcome is None and entry.frozen_turns:
                entry.frozen_turns -= 1
                if not entry.frozen_turns:  # the deadline of its stop, or of its timeout
                    self._end(attempt_id, Outcome.CANCELED if entry.must_stop else Outcome.FAILED)
            elif entry.outcome is None and entry.is_hung:
                entry.silent_since = entry.silent_since or now
                entry.is_stalled = 0 < entry.stall_limit_s < now - entry.silent_since
                if entry.is_stalled or entry.must_stop:
                    self._end(attempt_id, Outcome.FAILED if entry.is_stalled else Outcome.CANCELED)
            elif entry.outcome is None:
                outcome = self.random.choice(self.outcomes) if is_faulty else Outcome.SUCCEEDED
                # A task may end by itself just before its notice.
                is_stopped = entry.must_stop and self.random.random() < 0.7
                self._measure(entry, outcome, is_faulty=is_faulty)
                self._end(attempt_id, Outcome.CANCELED if is_stopped else outcome)
            elif entry.session_is_open and (entry.must_stop or self.is_draining):
                entry.session_is_open = False
                self._report(attempt_id)
        if self.is_draining and not self.journal:
            self.die()

    def receive(self, message):
        match message:
            case effects.SendWelcome():
                self.is_welcome = True
                if self.is_draining:
                    self._send(events.WorkerDraining)
                self._send(events.WorkerProblemChanged, self.problem)
                for attempt_id in self.journal:
                    self._report(attempt_id)
            case effects.SendAssignment(attempt=attempt) if attempt.id not in self.journal:
                self._take(attempt)
            case effects.SendWithdrawal() | effects.SendStop() if self._holds(message.attempt_id):
                self._end(message.attempt_id, Outcome.RETURNED)
            case effects.SendStallLimit(attempt=attempt) if attempt.id in self.journal:
                self.journal[attempt.id].stall_limit_s = self.link.stall_limits_s[attempt.id]
            case effects.SendStop() if message.attempt_id not in self.journal:
                self._send(events.AttemptFinished, message.attempt_id, Outcome.CANCELED)
            case effects.SendStop() | effects.SendSessionEnd():
                if entry := self.journal.get(message.attempt_id):
                    entry.must_stop = True
            case effects.SendAcknowledgement():
                entry = self.journal.pop(message.attempt_id, None)
                assert entry is None or entry.outcome, "a running attempt was acknowledged"

    def running_ids(self):
        return [key for key, it in self.journal.items() if not (it.outcome or it.follows_id)]

    def _holds(self, attempt_id):
        return attempt_id in self.journal and self.journal[attempt_id].is_held

    def _take(self, attempt):
        entry = self.journal[attempt.id] = Entry(attempt.task_key, attempt.allotment)
        entry.stall_limit_s = self.link.stall_limits_s[attempt.id]
        entry.follows_id = self.link.follows_ids[attempt.id]
        followed = self.journal.get(entry.follows_id)
        if self.is_draining or self.is_troubled or (entry.follows_id and not followed):
            self._end(attempt.id, Outcome.RETURNED)
        elif followed is None:
            self._start(attempt.id)
        elif followed.outcome:
            self._pass_on(entry.follows_id)

    def _start(self, attempt_id):
        self.journal[attempt_id].follows_id = None
        self._report(attempt_id)
        # Of the machine itself, which also runs what the server has given up.
        in_use = [self.journal[it].allotment for it in self.running_ids()]
        check_not_oversubscribed(self.offer, in_use)

    def _pass_on(self, ended_id):
        ended = self.journal[ended_id]
        for attempt_id, entry in self.journal.items():
            if not (entry.is_held and entry.follows_id == ended_id):
                continue
            if ended.outcome == Outcome.SUCCEEDED:
                ended.session_is_open = False
                self.started_held_ids.append(attempt_id)
                self._start(attempt_id)
            else:
                self._end(attempt_id, Outcome.RETURNED)

    def _return_held(self):
        for attempt_id in filter(self._holds, self.journal):
            self._end(attempt_id, Outcome.RETURNED)

    def _measure(self, entry, outcome, *, is_faulty):
        if self.task_s is not None:
            peak_mb = self.random.choice([10] * 6 + [3000, 9000]) if is_faulty else 10
            entry.usage = AttemptUsage(
                run_seconds=self.task_s,
                cpu_seconds=self.task_s,
                peak_memory_mb=min(peak_mb, self.machine.ram_mb),
            )
            entry.is_out_of_memory = outcome == Outcome.FAILED and self.random.random() < 0.25

    def _end(self, attempt_id, outcome):
        entry = self.journal[attempt_id]
        entry.outcome = outcome
        self.failure_counts[entry.task.job_id] += outcome == Outcome.FAILED
        if outcome == Outcome.SUCCEEDED:
            self.succeeded_ids.add(attempt_id)
            entry.session_is_open = self.random.random() < 0.5
        self._report(attempt_id)
        self._pass_on(attempt_id)

    def _report(self, attempt_id):
        entry = self.journal[attempt_id]
        if entry.outcome:
            facts = entry.outcome, 0, "", entry.session_is_open, None, entry.is_stalled
            facts += entry.usage, entry.is_out_of_memory, entry.follows_id is not None
            self._send(events.AttemptFinished, attempt_id, *facts)
        elif not entry.is_held and self.random.random() < 0.2:
            self._send(events.AttemptProgressed, attempt_id)

    def _send(self, kind, *fields):
        if self.link and self.is_welcome:
            self.link.up.append(kind(self.name, self.link.number, *fields))
