from importlib import resources

import pytest

from sqi.errors import ConflictError
from sqi.integrations.applications import BUILTIN_APPLICATIONS
from sqi.model.matching.requirements import AttributeNeed, Requirements
from sqi.model.states import Outcome
from sqi.scheduler import effects, events
from sqi.scheduler.explain.demand import unmet_demand
from sqi.scheduler.explain.steps import explain_step, headline
from sqi.server.service.reason_text import describe_reason, describe_shortage
from tests.support.builders import Bench, change, needs


def asking(name, *values):
    return needs(attributes={name: values})


@pytest.fixture
def bench():
    bench = Bench()
    bench.join("node1", "maya", "maya-2024", "nuke=", "os=linux", cpu_count=8, ram_mb=64200)
    bench.join("node2", "houdini", "houdini-19.5", "os=linux", cpu_count=32)
    return bench


@pytest.mark.parametrize(
    ("requirements", "kind", "words"),
    [
        (needs("mya"), "misspelt_tag", "no worker has the tag mya; did you mean maya?"),
        (needs("blendr-4.2"), "misspelt_tag", "did you mean blender-4.2?"),
        (needs("mistikavr"), "missing_tag", "install it on a worker, or add mistikavr=true"),
        (needs("blender-luxcore"), "missing_tag", "install it on a worker, or add blender-lux"),
        (asking("attr.worker.tag.highram", ""), "missing_tag", "; add highram to a worker's"),
        (needs("nuke"), "empty_tag", "write nuke=true on the worker"),
        (needs("maya-2026"), "version", "workers have maya-2024"),
        (asking("attr.worker.tag.houdini", ">=20"), "version", "workers have 19.5"),
        (asking("attr.worker.tag.houdini", "19.5"), "version", 'as in "==19.5"'),
        (asking("attr.worker.tag.nuke", ">=15"), "empty_tag", "write nuke-VERSION=true"),
        (needs("maya2024"), "misspelt_tag", "did you mean maya-2024?"),
        (asking("attr.worker.os.family", "macos"), "value", 'workers have "linux"'),
        (
            asking("attr.worker.os.famly", "linux"),
            "unknown_attribute",
            "mean attr.worker.os.family",
        ),
        (asking("attr.custom.rack", "a"), "unknown_attribute", "under worker.attributes"),
        (needs(amounts={"amount.custom.dongle": 1}), "unknown_amount", "under worker.amounts"),
        (needs("maya", "houdini"), "conflict", "can be met, but not together"),
        (needs("maya", vcpu=16), "conflict", "amount.worker.vcpu min 16"),
        (needs(memory=65536), "just_under", "node1 has 64200 MiB, just under the 65536 MiB"),
        (needs(vcpu=128), "too_little", "the most is 32, on node2"),
    ],
)
def test_the_first_reason_says_what_to_change(bench, requirements, kind, words):
    job = bench.submit("job", (1, requirements))
    reasons = bench.why(job)
    assert next(iter(reasons)) == kind
    assert words in reasons[kind] == describe_reason(headline(bench.state, job, bench.now))
    assert {"requirement", "nearest_miss"} <= set(reasons)


def test_a_reason_follows_the_workers(bench):
    job = bench.submit("job", (2, needs("arnold")))
    assert bench.why(job)["requirement"].endswith("rules out 2 of 2 workers")
    bench.join("node3")
    assert bench.why(job)["requirement"].endswith("rules out 3 of 3 workers")
    bench.join("node3", "arnold")
    assert bench.why(job) == {"busy": "fitting, but busy: node3"}


def test_the_nearest_version_and_the_amount_that_is_used_up_are_named(bench):
    bench.join("old", "driver=535.104")
    bench.join("new", "driver=550.54", amounts={"amount.custom.dongle": 1})
    job = bench.submit("job", (1, asking("attr.worker.tag.driver", ">=551")))
    assert bench.why(job)["nearest_miss"] == "the nearest is new, which has driver 550.54"
    job = bench.submit("next", (2, needs(vcpu=1, amounts={"amount.custom.dongle": 1})))
    assert "too little amount.custom.dongle is free" in bench.why(job)["busy"]


def test_absent_workers_are_named(bench):
    bench.drop("node1")
    bench.do(events.WorkerSwitched("node2", disabled=True))
    job = bench.submit("job", (1, needs()))
    reasons = bench.why(job)
    assert list(reasons) == ["offline", "disabled"]
    assert "node1" in reasons["offline"]
    assert "node2" in reasons["disabled"]
    bench.do(events.WorkerSwitched("node2", disabled=False))
    assert bench.running_jobs("node2") == ["job"]


def test_only_a_worker_that_is_away_can_be_deleted(bench):
    job = bench.submit("job", (1, needs("maya")))
    with pytest.raises(ConflictError):
        bench.do(events.WorkerDeleted("node1"))
    bench.drop("node1")
    bench.do(events.WorkerDeleted("node1"))
    assert "missing_tag" in bench.why(job)


def test_the_jobs_own_state_is_a_reason(bench):
    job = bench.submit("job", (1, needs("maya")), (1, needs(), 0))
    assert bench.why(job, 1) == {"dependency": "it waits for step Step0 to complete"}
    assert headline(bench.state, job, bench.now) is None
    bench.finish(bench.running()[0], Outcome.FAILED)
    assert bench.why(job)["retry_delay"].endswith("the first in 5 s")
    bench.do(change("job", paused=True))
    assert describe_reason(headline(bench.state, job, bench.now)) == "the job is paused"


def test_work_ahead_and_holds_are_shown(bench):
    small = bench.submit("small", (50, needs("maya", vcpu=1)))
    large = bench.submit("large", (1, needs("maya", vcpu=8)), priority=60)
    bench.finish(bench.running()[0])
    assert bench.why(large)["held"].endswith(": node1")
    assert bench.why(small)["held_for_other"] == "held for a larger task of large: node1"
    assert bench.why(small)["work_ahead"] == "ahead in the queue: 1 task of large"


def test_demand_counts_the_steps_that_wait_on_each_lack(bench):
    bench.submit("a", (5, needs("arnold", vcpu=1)), (2, needs("arnold", "vray")))
    bench.submit("b", (7, needs("maya", "houdini")), (1, needs(pools=["nuke"])))
    bench.submit("fine", (9, needs("maya")))
    demand = unmet_demand(bench.state)
    assert {
        describe_shortage(lack): [step.task_count for step in steps]
        for lack, steps in demand.items()
    } == {
        'attr.worker.tag.arnold anyOf ["true"]': [5, 2],
        'attr.worker.tag.vray anyOf ["true"]': [2],
        'attr.worker.tag.maya anyOf ["true"] and attr.worker.tag.houdini anyOf ["true"]': [7],
        "amount.worker.usagepool.nuke min 1": [1],
    }


def test_an_open_session_is_ended_before_the_steps_last_result_counts(bench):
    job = bench.submit("job", (2, needs("maya")))
    connection = bench.state.workers["node1"].connection

    def finish(is_open):
        attempt_id = bench.running()[0].id
        outcome = Outcome.SUCCEEDED
        bench.do(events.AttemptFinished("node1", connection, attempt_id, outcome, 0, "", is_open))
        return [type(it) for it in bench.sent(effects.Send)]

    assert finish(True) == [effects.SendAcknowledgement, effects.SendAssignment]
    assert finish(True) == [effects.SendSessionEnd]
    assert job.status == "running"
    assert finish(False) == [effects.SendAcknowledgement]
    assert job.status == "completed"


def test_the_server_knows_the_name_of_each_builtin_detector():
    files = (resources.files("sqi.capabilities") / "builtins").iterdir()
    assert {file.name.removesuffix(".yaml") for file in files} == BUILTIN_APPLICATIONS


def test_demand_leaves_out_work_that_could_not_start_anyway(bench):
    lacking = (500, needs("arnold"))
    bench.define_queue("night", paused=True)
    bench.submit("first", (9, needs("maya")), (*lacking, 0))
    bench.submit("blocked", lacking, depends_on=("first",))
    bench.submit("in a paused queue", lacking, queue_id="night")
    assert not unmet_demand(bench.state)


def test_an_absent_tag_that_two_needs_name_is_explained_once(bench):
    wishes = [AttributeNeed("attr.worker.tag.arnold", (it,)) for it in ("true", ">=7")]
    job = bench.submit("job", (1, Requirements(tuple(wishes))))
    reasons = explain_step(bench.state, job.steps[0], bench.now)
    assert [it.need for it in reasons if it.kind == "missing_tag"] == wishes[1:]
    assert bench.why(job)["nearest_miss"].count("has no tag arnold") == 1
