"""A worker holds its next short task, and gives it back whenever that is no longer right."""

import pytest
from msgspec.structs import replace

from sqi.model.attempt_usage import AttemptUsage
from sqi.model.frames.frame_links import FrameLink
from sqi.model.listing import PageRequest
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome, TaskStatus
from sqi.scheduler import effects, events, machine
from sqi.scheduler.lifecycle.held_attempts import held_on
from sqi.scheduler.lifecycle.progress import task_status, tasks_by_status
from sqi.store.migrate import migrate
from sqi.store.queries import find_attempt, list_job_attempts
from sqi.store.sqlite import SqliteDatabase
from tests.support.builders import change, needs
from tests.support.edit_bench import frames
from tests.support.frame_bench import FrameBench


class HoldingBench(FrameBench):
    is_holding = True

    def do(self, event=None):
        if isinstance(event, events.WorkerConnected):
            event = replace(event, holds_next_attempts=self.is_holding)
        return super().do(event)

    def succeed(self, attempt, seconds=1.0, **facts):
        usage = AttemptUsage(run_seconds=seconds, cpu_seconds=seconds, peak_memory_mb=1)
        self._report(attempt, Outcome.SUCCEEDED, usage=usage, **facts)

    def hand_back(self, attempt):
        self._report(attempt, Outcome.RETURNED, was_only_held=True)

    def _report(self, attempt, outcome, **facts):
        connection = self.state.workers[attempt.worker_id].connection
        self.do(events.AttemptFinished(attempt.worker_id, connection, attempt.id, outcome, **facts))

    def held(self, name="worker0"):
        return held_on(self.state.workers[name])

    def warm_up(self, seconds=1.0):
        """Returns the attempt that runs after the first, and the one behind it."""
        self.succeed(self.running("worker0")[0], seconds)
        return self.running("worker0")[0], *self.held()

    def recalled(self):
        kinds = effects.SendWithdrawal | effects.SendStop
        return [it.attempt_id for it in self.sent(kinds)]

    def listed(self, job_id="job"):
        records, count = list_job_attempts(self.database, job_id, PageRequest(limit=100))
        assert count == len(records)
        return [(it.task.task_index, it.number, it.outcome) for it in records]


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("held") / "sqi.db"
    database = SqliteDatabase(path)
    migrate(database)
    database.close()
    return path.read_bytes()


@pytest.fixture
def bench(empty_database, tmp_path):
    (tmp_path / "sqi.db").write_bytes(empty_database)
    database = SqliteDatabase(tmp_path / "sqi.db")
    yield HoldingBench(database, max_attempts=3)
    database.close()


def test_a_held_task_waits_until_the_one_before_it_succeeds(bench):
    step = bench.submit("job", (10, needs())).steps[0]
    assert not bench.held()  # nobody knows yet how long its tasks take
    running, held = bench.warm_up()
    assert [it.follows_id for it in bench.sent_attempts()] == [None, running.id]
    assert find_attempt(bench.database, held.id)
    assert bench.listed() == [(0, 1, "succeeded"), (1, 1, None)]
    assert task_status(step, 2) is TaskStatus.READY
    assert str(tasks_by_status(step)[TaskStatus.READY]) == "2-9"
    assert (step.running_count, step.waiting_count) == (1, 8)

    bench.now += 1
    bench.succeed(running)
    assert bench.running() == [held]
    assert find_attempt(bench.database, held.id).started_at == bench.now
    assert [it.follows_id for it in bench.sent_attempts()] == [held.id]


@pytest.mark.parametrize(("seconds", "count"), [(0.001, 8), (0.2, 1), (5, 1), (5.1, 0)])
def test_shorter_tasks_get_more_in_hand(bench, seconds, count):
    bench.submit("job", (50, needs()))
    bench.warm_up(seconds)
    assert len(bench.held()) == count


def test_a_worker_that_does_not_ask_holds_nothing(bench):
    bench.is_holding = False
    bench.join("worker0")
    bench.submit("job", (10, needs()))
    bench.warm_up()
    assert not bench.held()


def test_one_session_serves_all_tasks_and_ends_with_the_last(bench):
    job = bench.submit("job", (30, needs()))
    for _ in range(30):
        assert not bench.sent(effects.SendSessionEnd)
        bench.succeed(last := bench.running()[0], 0.001, session_is_open=True)
        assert not bench.recalled()
    assert [it.attempt_id for it in bench.sent(effects.SendSessionEnd)] == [last.id]
    bench.succeed(last)
    assert job.status == "completed"
    assert bench.listed() == [(index, 1, "succeeded") for index in range(30)]


REQUESTS = {
    "pause": lambda it: it.do(change("job", paused=True)),
    "exclude": lambda it: it.do(change("job", exclude=("worker0",))),
    "queue paused": lambda it: it.define_queue("default", paused=True),
    "cancel": lambda it: it.do(events.JobCanceled("job")),
    "cancel the task": lambda it: it.do(events.TaskCanceled("job", 0, 2)),
    "skip": lambda it: it.do(events.FramesSkipped("job", "3", None)),
    "parameters": lambda it: it.edit("job", frames("1-10")),
    "frame dropped": lambda it: it.edit("job", frames("1-2,4-10")),
    "disable": lambda it: it.do(events.WorkerSwitched("worker0", disabled=True)),
    "priority": lambda it: it.submit("urgent", (1, needs()), priority=90),
    "another owner": lambda it: it.submit("theirs", (1, needs()), owner="another"),
    "a long task": lambda it: it.wait(machine.next_timer_at(it.state) - it.now),
}


@pytest.mark.parametrize("request_name", REQUESTS)
def test_it_is_taken_back_and_leaves_no_trace(bench, request_name):
    bench.start("job", frames("1-10"))
    _, held = bench.warm_up()
    REQUESTS[request_name](bench)
    assert held.id in bench.recalled()
    bench.hand_back(held)
    assert find_attempt(bench.database, held.id) is None
    assert not bench.held()
    assert not held.step.retry_states
    assert bench.state.workers["worker0"].backoff is None


@pytest.mark.parametrize(
    ("request_name", "outcome"),
    [
        *((it, "succeeded") for it in ("pause", "disable", "priority", "parameters")),
        *((it, "canceled") for it in ("cancel", "skip", "frame dropped")),
    ],
)
def test_one_that_had_started_counts_only_if_its_result_is_still_wanted(
    bench, request_name, outcome
):
    bench.start("job", frames("1-10"))
    running, held = bench.warm_up()
    REQUESTS[request_name](bench)
    bench.succeed(running)
    assert (bench.running(), bench.held()) == ([held], [])
    bench.succeed(held)
    assert bench.listed()[2] == (2, 1, outcome)


def test_work_that_is_not_ahead_or_does_not_fit_changes_nothing(bench):
    bench.submit("job", (10, needs()))
    running, held = bench.warm_up()
    for name, step, priority in [("later", needs(), 50), ("elsewhere", needs("maya"), 90)]:
        bench.submit(name, (1, step), priority=priority)
        assert not bench.recalled()
    bench.succeed(running)
    assert [it.follows_id for it in bench.held()] == [held.id]


def test_owners_still_alternate_on_one_slot(bench):
    for owner in "ab":
        bench.submit(owner, (10, needs()), owner=owner)
    for _ in range(6):
        bench.succeed(bench.running()[0])
    assert "".join(it.step.job.id for it in bench.started) == "abababa"


@pytest.mark.parametrize("limit", ["pool", "cap"])
def test_a_seat_goes_to_a_higher_priority_on_another_worker(bench, limit):
    bench.join("other", "maya")
    bench.define_pool("seat", 1)
    bench.define_queue("default", max_concurrent_tasks=int(limit == "cap"))
    pools = ["seat"] * (limit == "pool")
    bench.submit("job", (10, needs(pools=pools)), only=("worker0",))
    running, held = bench.warm_up()
    bench.submit("urgent", (1, needs("maya", pools=pools)), priority=90)
    assert bench.recalled() == [held.id]
    bench.succeed(running)  # too late
    assert not bench.held()
    bench.succeed(held)
    assert bench.running_jobs() == ["urgent"]


def test_a_job_comes_down_to_a_lowered_limit(bench):
    bench.join("other")
    bench.submit("job", (50, needs()))
    for attempt in bench.running():
        bench.succeed(attempt)
    bench.do(change("job", max_workers=1))
    assert len(bench.recalled()) == 2
    for _ in range(2):  # both had started
        for attempt in bench.running():
            bench.succeed(attempt)
    assert len(bench.running()) == 1


def test_an_idle_worker_gets_it_once_nothing_else_waits(bench):
    bench.submit("job", (4, needs()))
    _, held = bench.warm_up()
    bench.join("idle")
    assert bench.recalled() == [held.id]
    bench.succeed(bench.running("idle")[0])
    assert not bench.running("idle")  # until its worker answers, it may have started there
    bench.hand_back(held)
    assert [it.task_index for it in bench.running("idle")] == [held.task_index]


def test_it_is_stopped_when_its_frame_is_rendered_again(bench):
    bench.start("job", frames("1-6"), (frames("1-6"), FrameLink(0, 0, 0)))
    while not any(it.step.order for it in bench.held()):
        bench.succeed(bench.running()[0])
    [running], [held] = bench.running(), bench.held()
    count = bench.do(events.TasksRequeued("job", {0: IndexSet.of(held.task_index)}))
    assert (count, running.stopping, held.stopping) == (1, False, True)
    bench.succeed(running)
    bench.succeed(held)
    assert held.task_index in held.step.blocked


def test_a_failure_frees_all_behind_it(bench):
    bench.submit("job", (50, needs()))
    running, *held = bench.warm_up(0.001)
    bench.finish(running, Outcome.FAILED)
    assert not any(find_attempt(bench.database, it.id) for it in held)
    bench.hand_back(held[0])
    assert [it.attempt_id for it in bench.sent(effects.SendAcknowledgement)] == [held[0].id]


def test_a_start_that_the_worker_denies_is_taken_back(bench):
    bench.submit("job", (10, needs()))
    running, held = bench.warm_up()
    bench.succeed(running)
    bench.hand_back(held)
    assert bench.listed()[2:] == [(2, 1, None)]
    assert bench.running()[0] is not held


def test_a_lost_worker_costs_a_held_task_nothing(bench):
    step = bench.submit("job", (10, needs())).steps[0]
    running, held = bench.warm_up()
    bench.do(events.WorkerLost("worker0"))
    assert list(step.retry_states) == [running.task_index]
    bench.join("worker0", holding=[running, held])
    assert bench.recalled() == [held.id]


@pytest.mark.parametrize("has_arrived", [True, False])
def test_it_outlasts_a_crash_of_the_server_if_its_worker_has_it(bench, has_arrived):
    bench.submit("job", (10, needs()))
    running, held = bench.warm_up()
    bench.running = lambda _=None: [running, held] if has_arrived else [running]
    bench.restart()
    bench.succeed(running)
    bench.succeed(held)
    assert bench.listed()[2] == (2, 1, "succeeded" if has_arrived else None)
