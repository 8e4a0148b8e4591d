"""The real scheduler and the real controller on a clock of their own, with modelled machines."""

import heapq
import itertools
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace

from sqi.fleet.controller import ROUND_S, Controller
from sqi.fleet.providers.base import Launch, LaunchState, ProviderError, WorkerSize
from sqi.fleet.settings import DEFAULT_IDLE_TIMEOUT_S, FleetSettings
from sqi.model.fleets.names import launch_prefix
from sqi.model.lending.availability import Availability
from sqi.model.states import Outcome
from sqi.protocol.fleets import ReservedLaunches
from sqi.protocol.joining import FarmAddress
from sqi.scheduler import effects, events, machine
from sqi.scheduler.explain.fleet_demand import fleet_demand
from sqi.server.service.fleets import view_fleets
from tests.support.builders import Bench, profile
from tests.support.simulation.invariants import check_invariants


class Killed(BaseException):
    """The controller's process has ended just here."""


class _Hangs(BaseException):
    """The call never returns."""


class _AtOnce(Executor):
    def __init__(self, _thread_count):
        pass

    def submit(self, function, /, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except _Hangs:
            pass
        except Exception as error:
            future.set_exception(error)
        return future


@dataclass
class Cluster:
    """A provider whose launches become workers after `start_s`, unless that is None."""

    farm: "ModelFarm"
    tags: tuple = ()
    hardware: dict = field(default_factory=dict)
    start_s: float | None = 10
    lifetime_s: float | None = None
    refusal: str = ""
    outage: str = ""
    crash: str = ""
    is_hung: bool = False
    launches: dict = field(default_factory=dict)
    started: list = field(default_factory=list)
    list_count: int = 0
    title = "Slurm"
    timeout_s = 30
    fingerprint = ""

    def list_launches(self, prefix):
        self.farm.on_call("list")
        self.list_count += 1
        if self.is_hung:
            raise _Hangs
        if self.outage:
            raise ProviderError(self.outage)
        return list(self.launches.values())

    def start(self, name, variables, join_token):
        self.farm.on_call("start")
        if self.refusal:
            raise ProviderError(self.refusal)
        assert name not in self.launches
        self.started.append(name)
        self.launches[name] = Launch(name, LaunchState.PENDING, words="Priority")
        self.idle_timeout_s = int(variables["SQI_WORKER_EXIT_WHEN_IDLE"][:-1])
        if self.start_s is not None:
            self.farm.at(self.farm.now + self.start_s, self.boot, name)
        self.farm.on_call("started")

    def stop(self, launch):
        self.farm.on_call("stop")
        assert launch.name not in self.farm.state.workers, "a worker that runs was stopped"
        self.launches.pop(launch.name, None)

    def boot(self, name):
        if launch := self.launches.get(name):
            state = LaunchState.FAILED if self.crash else LaunchState.RUNNING
            self.launches[name] = replace(launch, state=state, words=self.crash)
            if not self.crash:
                self.farm.connect(name, self)

    def count(self, *states):
        return sum(it.state in states for it in self.launches.values())


class _Api:
    def __init__(self, farm):
        self._farm = farm

    def address(self):
        return FarmAddress("http://farm.example")

    def claim(self, name, claim):
        farm, prefix = self._farm, launch_prefix(name, "abc123")
        farm.on_call("claim")
        farm.do(events.FleetClaimed(name=name, launch_prefix=prefix, **vars(claim)))
        return farm.fleet(name)

    def demand(self):
        self._farm.on_call("demand")
        return fleet_demand(self._farm.state, self._farm.now)

    def report(self, name, report):
        self._farm.on_call("report")
        numbers = self._farm.do(
            events.FleetReported(name=name, token_id="id", **vars(report))
        ).numbers
        self._farm.on_call("reported")
        return ReservedLaunches(first_number=numbers.start, count=len(numbers), join_token="secret")


class ModelFarm(Bench):
    """A task runs for `task_s(attempt)`. A fleet's workers leave when idle, or out of time."""

    def __init__(self, task_s=lambda attempt: 600, *, is_checked=True, round_s=ROUND_S, **policy):
        super().__init__(**policy)
        self.task_s, self.is_checked, self._round_s = task_s, is_checked, round_s
        self.on_call = lambda name: None
        self.fleets, self.controllers = {}, []
        self.busy_s = self.allocated_s = 0.0
        self.handed_back = []
        self._agenda, self._order = [], itertools.count()
        self._clusters, self._joined_at, self._idle_since = {}, {}, {}
        self.at(self.now, self._run_rounds)

    def add_fleet(self, name, *tags, max_workers=10, idle_timeout_s=DEFAULT_IDLE_TIMEOUT_S, **more):
        hardware = {
            key: more.pop(key) for key in ("cpu_count", "ram_mb", "queue_id") if key in more
        }
        cluster = Cluster(self, tags, hardware, **more)
        self.fleets[name] = FleetSettings(
            name=name,
            provider=cluster,
            max_workers=max_workers,
            size=WorkerSize(),
            idle_timeout_s=idle_timeout_s,
        )
        return cluster

    def start_controller(self, *names, **changes):
        fleets = [replace(self.fleets[it], **changes) for it in names or self.fleets]
        self.controllers.append(Controller(fleets, _Api(self), lambda: self.now, _AtOnce))

    def learn(self):
        """Run until every fleet has learned, and its first worker has left."""
        self.start_controller()
        self.run_until(
            lambda: self.state.fleets and all(it.profile for it in self.state.fleets.values())
        )
        self.run_until(lambda: not any(it.provider.launches for it in self.fleets.values()))
        for settings in self.fleets.values():
            settings.provider.started.clear()

    def fleet(self, name):
        return next(it for it in view_fleets(self.state, self.now) if it.name == name)

    def at(self, moment, action, *arguments):
        heapq.heappush(self._agenda, (moment, next(self._order), action, arguments))

    def run(self, seconds):
        self.at(end := self.now + seconds, lambda: None)
        self.run_until(lambda: self.now >= end, seconds + 1)

    def run_until(self, condition, longest_s=36_000):
        deadline = self.now + longest_s
        while not condition():
            moment, _, action, arguments = heapq.heappop(self._agenda)
            assert moment <= deadline, "that never came about"
            self.now = max(self.now, moment)
            action(*arguments)

    def do(self, event=None):
        answer = machine.apply(self.state, event, self.now) if event else None
        self.effects = machine.conclude(self.state, self.now)
        for attempt in self.sent_attempts():
            self._idle_since.pop(attempt.worker_id, None)
            self.at(self.now + self.task_s(attempt), self.end, attempt, Outcome.SUCCEEDED)
        for stop in self.sent(effects.SendStop):
            [attempt] = (it for it in self.running() if it.id == stop.attempt_id)
            self.at(self.now, self.end, attempt, Outcome.CANCELED)
        if self.is_checked:
            check_invariants(self.state, self.now)
        return answer

    def connect(self, name, cluster):
        ends_at = cluster.lifetime_s and self.now + cluster.lifetime_s
        self._clusters[name], self._joined_at[name] = cluster, self.now
        self._begin_idling(name)
        self.do(
            events.WorkerConnected(
                worker_id=name,
                connection=next(self._connections),
                incarnation="first",
                profile=profile(*cluster.tags, name=name, is_short_lived=True, **cluster.hardware),
                availability=Availability(ends_at=ends_at),
            )
        )
        if ends_at:
            self.at(ends_at, self.leave, name)

    def leave(self, name):
        if worker := self.state.workers.get(name):
            self.do(events.WorkerDraining(name, worker.connection))
            for attempt in list(worker.attempts.values()):
                self.handed_back.append(attempt)
                self.end(attempt, Outcome.RETURNED)
            self.drop(name)
            self.allocated_s += self.now - self._joined_at[name]
            launches = self._clusters[name].launches
            launches[name] = Launch(name, LaunchState.ENDED)

    def end(self, attempt, outcome):
        if attempt.outcome is None:
            worker = self.state.workers[attempt.worker_id]
            self.busy_s += (self.now - attempt.started_at) * (
                attempt.allotment.cpu_count / worker.profile.cpu_count
            )
            self.finish(attempt, outcome)
            if not worker.attempts and worker.id in self._clusters:
                self._begin_idling(worker.id)

    def _begin_idling(self, name):
        self._idle_since[name] = self.now
        self.at(self.now + self._clusters[name].idle_timeout_s, self._leave_if_idle, name, self.now)

    def _leave_if_idle(self, name, since):
        if self._idle_since.get(name) == since:
            self.leave(name)

    def _run_rounds(self):
        self.at(self.now + self._round_s, self._run_rounds)
        self.do()
        for controller in list(self.controllers):
            try:
                controller.run_round()
            except Killed:
                self.controllers.remove(controller)
                self.start_controller()
