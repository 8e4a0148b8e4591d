"""A job's say in its workers: only, exclude and max_workers."""

from random import Random

import pytest

from sqi.errors import InputError
from sqi.model.states import Outcome
from sqi.model.worker_patterns import WorkerChoice
from sqi.scheduler import events
from sqi.scheduler.explain.demand import queued_demand, unmet_demand
from sqi.scheduler.explain.steps import headline, verdict_of
from sqi.scheduler.placement import search
from sqi.server.service.reason_text import describe_shortage
from tests.support.builders import Bench, change, needs, profile
from tests.support.simulation.invariants import is_chosen, workers_of

WHOLE, SMALL = needs(), needs(vcpu=1)


def farm(*names, **hardware):
    bench = Bench()
    for name in names:
        bench.join(name, **hardware)
    return bench


@pytest.mark.parametrize(
    ("only", "exclude", "allowed"),
    [
        (["RENDER0?"], [], ["render01", "Render02"]),
        (["render*"], ["*2"], ["render01"]),
        ([" 'render01' , desk[1]"], [], ["render01", "desk[1]"]),
        (["desk[?]"], [], ["desk[1]"]),
        (["render0[1-2]"], [], ["render01", "Render02"]),
        ([], ["RENDER0[^1]"], ["render01", "desk[1]"]),
        (["render0[1-20]"], [], []),
        (["render"], [], []),
        ([], ["render01"], ["Render02", "desk[1]"]),
    ],
)
def test_patterns_match_whole_names_in_any_case(only, exclude, allowed):
    choice = WorkerChoice(tuple(only), tuple(exclude))
    assert list(filter(choice.allows, ["render01", "Render02", "desk[1]"])) == allowed


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ([" "], "a name is empty"),
        (["a," * 1000], "more than 1,000 names"),
        (["a" * 256], "more than 255 characters"),
        (["a*" * 11], "more than 10 of"),
        ([f"{it}*" for it in range(21)], "more than 20 patterns"),
    ],
)
def test_patterns_past_a_limit_are_refused(patterns, message):
    with pytest.raises(InputError, match=f"only: .*{message}"):
        Bench().submit("job", (1, WHOLE), only=tuple(patterns))


def test_a_job_runs_only_where_it_may_and_holds_up_no_other():
    bench = farm("ash", "elm", "oak")
    job = bench.submit("picky", (9, WHOLE), only=("e*", "oak"), exclude=("OAK",), priority=90)
    bench.submit("plain", (9, WHOLE))
    assert bench.running_jobs() == ["plain", "picky", "plain"]
    why = bench.why(job)
    assert why["busy"] == "fitting, but busy: elm"
    assert why["ruled_out"].endswith("--only e*, oak and --exclude OAK, but would fit: ash, oak")


def test_a_typo_leaves_a_job_unmatched_and_its_like_untouched():
    bench = farm("render01")
    bench.submit("first", (1, WHOLE))
    jobs = [bench.submit("plain", (1, WHOLE)), bench.submit("typo", (1, WHOLE), only=("rendr01",))]
    verdicts, headlines = {}, {}
    assert [verdict_of(bench.state, it.steps[0], verdicts) for it in jobs] == [
        "queued",
        "unmatched",
    ]
    kinds = [headline(bench.state, it, bench.now, headlines).kind for it in jobs]
    assert kinds == ["busy", "none_allowed"]
    assert bench.why(jobs[1])["unknown_worker"].endswith("did you mean render01?")
    assert list(map(list, queued_demand(bench.state).values())) == [jobs[0].steps]
    (shortage,) = unmet_demand(bench.state)
    assert describe_shortage(shortage) == "any worker that --only rendr01 allows"
    bench.join("rendr01")
    assert bench.running_jobs("rendr01") == ["plain"]


def test_a_typo_in_exclude_shows_while_the_job_runs():
    bench = farm("render01")
    job = bench.submit("job", (1, WHOLE), exclude=("render1",))
    assert list(bench.why(job)) == ["unknown_worker"]


def test_a_renamed_worker_is_judged_by_its_new_name():
    bench = farm("ash")
    bench.submit("other", (1, WHOLE), only=("elm",))
    bench.submit("job", (2, WHOLE), only=("oak",))
    worker = bench.state.workers["ash"]
    bench.do(events.WorkerChanged("ash", worker.connection, profile(name="oak")))
    assert bench.running_jobs() == ["job"]
    bench.do(events.WorkerChanged("ash", worker.connection, profile(name="elm")))
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["other"]


def test_an_edit_wakes_workers_and_stops_nothing():
    bench = farm("ash", "elm", "oak")
    job = bench.submit("job", (9, WHOLE), only=("ash",), max_workers=1)
    bench.do(change("job", only=(), exclude=("ash",), max_workers=2))
    assert workers_of(job) == {"ash", "elm"}
    bench.finish(bench.running("ash")[0])
    assert workers_of(job) == {"elm", "oak"}


def test_max_workers_counts_workers_across_steps_and_not_tasks():
    bench = farm("ash", "elm", "oak")
    job = bench.submit("job", (3, SMALL), (30, needs(vcpu=1, memory=1)), max_workers=2)
    assert (len(bench.running()), len(workers_of(job))) == (8, 2)
    assert "its limit of 2 workers" in bench.why(job, 1)["worker_limit"]
    assert headline(bench.state, job, bench.now).kind == "worker_limit"
    assert not queued_demand(bench.state)


def test_workers_that_refill_still_leave_when_the_limit_is_lowered():
    bench = farm("ash", "elm", "oak")
    job = bench.submit("job", (99, SMALL), max_workers=3)
    bench.do(change("job", max_workers=1))
    for attempt in bench.running():
        bench.finish(attempt)
    assert (len(bench.running()), len(workers_of(job))) == (4, 1)


def test_another_worker_takes_the_place_of_one_that_leaves_for_other_work():
    bench = farm("ash", "elm")
    job = bench.submit("job", (9, WHOLE), max_workers=1)
    bench.submit("urgent", (1, WHOLE), only=("ash",), priority=90)
    bench.finish(bench.running("ash")[0])
    assert workers_of(job) == {"elm"}


def test_a_retry_waits_for_no_worker_that_the_job_may_not_use():
    bench = farm("ash", "elm")
    bench.submit("job", (1, WHOLE), exclude=("elm",), retry_delay_seconds=0)
    bench.finish(bench.running()[0], Outcome.FAILED)
    assert bench.running_jobs("ash") == ["job"]


def test_no_more_workers_are_held_than_the_job_may_use():
    bench = farm("ash", "elm", "oak")
    bench.submit("small", (99, SMALL))
    job = bench.submit("large", (9, WHOLE), priority=90, max_workers=1, exclude=("ash",))
    for name in ("ash", "elm", "oak"):
        bench.finish(bench.running(name)[0])
    assert [it.id for it in job.steps[0].held_workers] == ["elm"]
    bench.do(change("large", exclude=("e*",)))
    assert len(bench.running("elm")) == 4


def test_no_seats_are_held_for_a_job_that_cannot_start():
    bench = farm("ash", "elm", "oak")
    bench.define_pool("nuke", 1)
    licensed = needs(vcpu=4, pools=["nuke"])
    bench.submit("typo", (1, licensed), only=("nobody",), priority=90)
    bench.submit("limited", (1, WHOLE), (1, licensed), max_workers=1, priority=90)
    bench.submit("job", (1, needs(pools=["nuke"])))
    assert bench.running_jobs() == ["limited", "job"]


def test_an_assignment_looks_at_no_step_that_the_worker_may_not_take(monkeypatch):
    bench = farm(*(f"node{it}" for it in range(21)))
    for number in range(20):
        bench.submit(f"limited{number}", (9, WHOLE), max_workers=1, priority=90)
        bench.submit(f"picky{number}", (9, WHOLE), only=(f"desk{number}",), priority=90)
    bench.submit("plain", (9, WHOLE))
    checked, check_step = set(), search.check_step

    def spy(state, step, *more):
        checked.add(step.job.id)
        return check_step(state, step, *more)

    monkeypatch.setattr(search, "check_step", spy)
    bench.finish(bench.running("node20")[0])
    assert checked == {"plain"}


@pytest.mark.parametrize("seed", range(12))
def test_random_choices_are_kept_and_leave_nobody_idle(seed):
    random, names = Random(seed), ["ash", "elm", "oak", "yew"]
    bench = farm(*names)
    bench.define_pool("nuke", 3)

    def draw():
        only, exclude = (random.choice([(), (), (random.choice(names),), ("*e*",)]) for _ in "ab")
        return {"only": only, "exclude": exclude, "max_workers": random.choice([0, 1, 1, 2])}

    for turn in range(150):
        dice, jobs = random.random(), list(bench.state.jobs)
        if dice < 0.08 or not jobs:
            kinds = [WHOLE, SMALL, needs(vcpu=2, pools=["nuke"])]
            steps = [(random.randint(1, 9), random.choice(kinds)) for _ in "ab"]
            bench.submit(f"job{turn}", *steps, priority=random.choice([50, 70]), **draw())
        elif dice < 0.2:
            bench.do(change(random.choice(jobs), **draw()))
        elif dice < 0.9 and bench.running():
            outcome = Outcome.FAILED if dice < 0.3 else Outcome.SUCCEEDED
            bench.finish(random.choice(bench.running()), outcome)
        else:
            bench.wait(6)
        for attempt in bench.sent_attempts():
            job = attempt.step.job
            assert is_chosen(bench.state.workers[attempt.worker_id], job)
            assert len(workers_of(job)) <= (job.options.max_workers or len(names))
