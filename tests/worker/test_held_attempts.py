"""Attempts that wait on the worker for another's success, with the test in the server's place."""

import shutil
import sys

import pytest
from msgspec.structs import replace

from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.states import Outcome
from sqi.protocol.link import Acknowledge, EndSession, Finished, StallLimit, Stop, Withdraw
from sqi.worker.config import WorkerConfig, WorkerSection
from sqi.worker.data_dir import hold_data_dir
from sqi.worker.inventory import Inventory
from tests.support.stand_in_server import Server
from tests.support.supervisor_bench import Bench, assignment, environment, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts"),
]

LICENCE = {"jobEnvironments": [environment("Licence", "echo in", "echo out")]}


class Step:
    """Each attempt says that it has begun, and ends with the status in its gate."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        own = f'"{folder}/$SQI_TASK_ID"'
        wait = f"until [ -s {own}.gate ]; do sleep 0.01; done"
        script = f"echo $SQI_TASK_ID; touch {own}; {wait}; exit $(cat {own}.gate)"
        self._assign = assignment("", shell_step(script), **LICENCE)

    def __call__(self, name, follows="", **more):
        return replace(self._assign, attempt_id=name, task_id=name, follows_id=follows, **more)

    def open(self, names, status=0):
        for name in names:
            (self.folder / f"{name}.gate").write_text(str(status))

    @property
    def begun(self):
        return "".join(sorted(it.name for it in self.folder.glob("?")))


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


@pytest.fixture(scope="module")
def inventory(bench):
    config = WorkerConfig(worker=WorkerSection(data_dir=bench.data_dir))
    return Inventory(config, lambda: config)


@pytest.fixture
def step(tmp_path):
    return Step(tmp_path / "step")


@pytest.fixture
def server(bench, inventory, step, tmp_path):
    with hold_data_dir(tmp_path / "data", None) as data_dir:
        server = Server(bench, data_dir, inventory)
        yield server
        step.open("abc")
        bench.call(server.attempts.drain)
        bench.until(lambda: not server.attempts.running_count)
        server.say(*map(Acknowledge, server.attempts.ids))
        bench.until(lambda: not server.attempts.count)
    assert not list(tmp_path.glob("data/attempts/*"))


def endings(server, count):
    return [ending(server.ask()) for _ in range(count)]


def ending(result):
    assert result.outcome is Outcome.RETURNED or not result.was_only_held
    return result.attempt_id, "held" if result.was_only_held else result.outcome


def test_a_chain_runs_in_one_session_before_the_server_has_any_log_or_result(server, step):
    server.takes_logs.clear()
    server.say(step("a"), step("b", "a"), step("c", "b"))
    server.bench.until(lambda: step.begun)
    assert (step.begun, server.attempts.ids) == ("a", ("a", "b", "c"))
    step.open("ab")
    server.bench.until(lambda: step.begun == "abc")
    server.bench.call(server.attempts.report_all)  # as on a new link
    assert {it.attempt_id for it in server.sent} == {"a"}
    assert not server.heard

    server.takes_logs.set()
    step.open("c")
    results = [server.ask() for _ in range(3)]
    assert [(*ending(it), it.session_is_open) for it in results] == [
        ("a", "succeeded", False),
        ("b", "succeeded", False),
        ("c", "succeeded", True),
    ]
    assert [it.attempt_id for it in server.sent] == sorted(it.attempt_id for it in server.sent)
    server.ask(EndSession("c"))
    assert server.logs == {"a": "in\na\n", "b": "b\n", "c": "c\nout\n"}


@pytest.mark.parametrize("answer", [Acknowledge("a"), EndSession("a")])
def test_one_that_comes_after_the_success_starts_at_once(server, step, answer):
    step.open("ab")
    assert server.ask(step("a")).session_is_open
    server.say(step("b", "a"), answer)
    if isinstance(answer, EndSession):
        again = server.ask()
        assert (again.attempt_id, again.session_is_open) == ("a", False)
    assert endings(server, 1) == [("b", "succeeded")]
    assert server.logs == {"a": "in\na\n", "b": "b\n"}


def test_one_with_other_variables_gets_a_new_session_and_is_reported_second(server, step):
    step.open("ab")
    server.say(step("a"), step("b", "a", allotment=replace(step("a").allotment, cpu_count=1)))
    while (result := server.ask()).attempt_id == "a":
        last = result
    assert (ending(result), last.session_is_open) == (("b", "succeeded"), False)
    assert server.logs == {"a": "in\na\nout\n", "b": "in\nb\n"}


@pytest.mark.parametrize(
    ("event", "outcome"),
    [
        (lambda server, step: server.say(Withdraw("b")), "succeeded"),
        (lambda server, step: server.say(Stop("b", "canceled")), "succeeded"),
        (lambda server, step: server.attempts.drain(), "succeeded"),
        (lambda server, step: server.attempts.return_held(), "succeeded"),
        (lambda server, step: setattr(server, "has_lease", False), "succeeded"),
        (lambda server, step: server.health.report("the disk is full"), "succeeded"),
        (lambda server, step: step.open("a", status=1), "failed"),
        (lambda server, step: server.say(Stop("a", "canceled")), "canceled"),
        (lambda server, step: server.attempts.hand_back(0), "returned"),
        (lambda server, step: server.attempts.kill_all("no link"), "lost"),
    ],
    ids="withdraw stop drain link lease problem failure cancel hand-back kill".split(),  # noqa: SIM905
)
def test_anything_but_a_plain_success_hands_the_held_ones_back(server, step, event, outcome):
    server.say(step("a"), step("b", "a"), step("c", "b"))
    server.bench.until(lambda: step.begun)
    event(server, step)
    if outcome == "succeeded":
        step.open("a")
    assert endings(server, 3) == [("b", "held"), ("c", "held"), ("a", outcome)]
    assert (step.begun, list(server.logs)) == ("a", ["a"])


def test_one_that_cannot_be_held_is_handed_back_and_another_may_take_its_place(server, step):
    needs = Requirements((AttributeNeed("attr.worker.tag.gone", ("true",)),))
    server.say(step("a"), step("x", "unknown"), Withdraw("y"), step("b", "a"), Withdraw("b"))
    server.say(step("z", "b"), step("c", "a"), step("w", "a"), step("v", "c", requirements=needs))
    assert endings(server, 5) == [(name, "held") for name in "xybzw"]
    step.open("ac")
    server.bench.until(lambda: len(server.heard) == 4)
    results = dict(ending(it) for it in server.heard if isinstance(it, Finished))
    assert (results, step.begun) == ({"a": "succeeded", "c": "succeeded", "v": "held"}, "ac")


def test_one_that_has_started_is_not_withdrawn_and_keeps_a_stall_limit_from_before(server, step):
    server.say(step("a"), step("b", "a"), StallLimit("b", 1))
    step.open("a")
    server.bench.until(lambda: step.begun == "ab")
    server.say(Withdraw("b"))
    assert endings(server, 1) == [("a", "succeeded")]
    assert server.ask().is_stalled


def test_a_restart_reports_in_order_what_had_started_and_knows_nothing_of_the_rest(
    server, step, inventory, tmp_path
):
    server.takes_logs.clear()
    server.say(step("a"), step("b", "a"), step("c", "b"))
    step.open("a")
    server.bench.until(lambda: step.begun == "ab")
    shutil.copytree(server.journal.folder, tmp_path / "crashed" / "attempts")
    server.takes_logs.set()

    with hold_data_dir(tmp_path / "crashed", None) as data_dir:
        restarted = Server(server.bench, data_dir, inventory)
        assert restarted.attempts.ids == ("a", "b")
        assert endings(restarted, 2) == [("a", "succeeded"), ("b", "lost")]
        assert restarted.logs["a"] == "in\na\n"
        restarted.say(Acknowledge("a"), Acknowledge("b"))
        assert not list(data_dir.journal.folder.iterdir())
