"""Random histories of crashes, duplicates, reordering and partitions.

SQI_SIMULATION_SEEDS chooses other seeds: `0-99999` for many, `417` for one.
"""

import os
from collections import Counter
from types import SimpleNamespace

import pytest

from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler import effects
from sqi.scheduler.editing import edits, reshaping
from sqi.scheduler.entities import Job, Worker
from sqi.scheduler.explain import steps
from sqi.scheduler.graph import frame_ties, requeue_plan
from sqi.scheduler.lifecycle import (
    attempts,
    clock,
    dependencies,
    frame_dependencies,
    held_attempts,
    jobs,
    lookahead,
    revival,
    time_limits,
)
from sqi.scheduler.lifecycle import scouts as scout_lifecycle
from sqi.scheduler.placement import checks, classes, scouts
from sqi.store import commit
from sqi.store.migrate import migrate
from sqi.store.sqlite import SqliteDatabase
from tests.support.simulation import model_server
from tests.support.simulation.history import History

SEEDS = list(IndexSet.parse(os.environ.get("SQI_SIMULATION_SEEDS") or "0-999"))
SEEDS_PER_TEST = 125
PARTS = [SEEDS[at : at + SEEDS_PER_TEST] for at in range(0, len(SEEDS), SEEDS_PER_TEST)]

# A simulation that no longer gets this far would pass for the wrong reason.
MUST_HAPPEN = {
    *("crash before commit", "crash before speaking", "recall", "refusal", "overtaken hello"),
    *("cut", "reset", "kill", "drain", "quarantine", "stray attempt", "SendStop", "SendSessionEnd"),
    *("JobCanceled", "JobRetried", "JobDeleted", "JobChanged", "TaskCanceled", "TaskRetried"),
    *("WorkerLost", "WorkerSwitched", "WorkerDeleted", "WorkerDraining"),
    *("trouble", "WorkerProblemChanged", "worker backoff", "freeze", "clock", "parked", "blocked"),
    *("copy refused", "copy waits"),
    *("awaits frames", "adaptive chunk", "frames added", "frames skipped", "frames redone"),
    *("other job's frames redone", "revived", "scout", "approved", "at max_workers"),
    *("hang", "timeout", "stall", "SendStallLimit", "edited", "requeued", "recovered"),
    *("held started", "several held", "taken back", "SendWithdrawal", "out-of-memory"),
    *("held given up", "held through a crash"),
}

NO_WORKERS_COUNTED = property(lambda _: Counter(), lambda *_: None)
NO_SESSION_END = SimpleNamespace(
    **vars(effects) | {"SendSessionEnd": lambda connection, _: effects.Send(connection)}
)


def revise_nothing(state, job, replan, revise=edits._revise):
    revise(state, job, replan)
    job.revision -= 1


def record_as_farm(*facts, record=edits.record_job):
    record(*facts, by_farm=True)


def check_too_late(state, job, event, check=edits._checked):
    earlier, job.options = job.options, event.patch.apply_to(job.options)
    check(state, job, event)
    job.options = earlier
    return check(state, job, event)


def keep_retired_tasks(state, plan, reason, reshape=edits.reshape):
    plan.retired = IndexSet()
    reshape(state, plan, reason)


def requeue_everything(state, job, tasks_by_step, plan=jobs.plan_requeue):
    return plan(state, job, {step.order: step.all_tasks() for step in job.steps})


def retry_at_each_edit(state, job, earlier_options, now, follow=dependencies.follow_edit):
    follow(state, job, earlier_options, now)
    canceled = {step: step.canceled.copy() for step in job.steps}
    jobs.run_again(state, job, jobs.plan_retry(state, job, canceled), now)


def drop_at_once(state, held):
    if held.step.running.get(held.task_index) is held:
        held_attempts.drop_held(state, held, held.started_at)


def review_without_changes(state, now, review=lookahead.review):
    state.newly_queued.clear()
    review(state, now)


HELD_MUTANTS = {
    "never withdrawn": (held_attempts, "SendWithdrawal", lambda at, _: effects.Send(at), "is held"),
    "freed unasked": (lookahead, "withdraw", drop_at_once, "twice at once|oversubscribed|running"),
    "held through an edit": (lookahead, "review", review_without_changes, "outdated parameters"),
    "held though stale": (revival, "stop_held", lambda *_: None, "outdated result"),
    "held against priority": (lookahead, "_in_the_way", lambda *_: (), "in the way"),
}
STEERING_MUTANTS = {
    "frames not awaited": (
        frame_dependencies,
        "unready_among",
        lambda *_: IndexSet(),
        "too early|other frames",
    ),
    "frames never ready": (
        attempts,
        "follow_success",
        lambda *_: None,
        "other frames|not ended|committed",
    ),
    "offsets ignored": (
        frame_ties,
        "split_offsets",
        lambda it: (it.split()[0], 0, 0),
        "other frames",
    ),
    "frame lost": (reshaping, "common", lambda *_: [], "frame is in no task"),
    "frame doubled": (edits, "reshape", keep_retired_tasks, "in two tasks|nobody wants"),
    "two writers": (reshaping, "hold_successors", lambda _: None, "two writers|committed"),
    "too much requeued": (jobs, "plan_requeue", requeue_everything, "rendered again"),
    "stale frame": (
        requeue_plan,
        "_stale_after",
        lambda *_: {},
        "older than|outdated|other frames",
    ),
    "old revision": (edits, "_revise", revise_nothing, "outdated parameters|not stored"),
    "max_workers": (Job, "attempts_by_worker", NO_WORKERS_COUNTED, "more than its max_workers"),
    "only": (Job, "choice", ANY_WORKER, "rules out"),
    "hold": (scouts, "is_holding", lambda _: False, "before the approval"),
    "early approval": (scout_lifecycle, "_is_scouting", lambda _: False, "before the scouts"),
    "cap": (checks, "full_group", lambda *_: None, "passed its cap"),
    "timeout": (time_limits, "watch", lambda *_: None, "overdue attempt"),
    "stall limit": (time_limits, "SendStallLimit", lambda at, _: effects.Send(at), "is not told"),
    "cancel forgotten": (
        dependencies,
        "follow_edit",
        retry_at_each_edit,
        "person canceled has come back|started too early",
    ),
    "no revival": (dependencies, "_revive", lambda *_: None, "stays given up"),
    "no history": (edits, "record_job", lambda *_: None, "left no history"),
    "wrong actor": (edits, "record_job", record_as_farm, "wrong actor"),
    "half refused": (edits, "_checked", check_too_late, "refused request has changed"),
    "no reason": (steps, "frame_delays", lambda *_: (), "gives no reason"),
}
# Where the search starts for mutants that few histories catch. An outdated one only costs time.
FIRST_SEEDS = {
    "copy let in": 183,
    "clock set while down": 9,
    "deferrals": 15,
    "deleted prerequisite": 27,
    "two writers": 35,
    "max_workers": 55,
    "only": 13,
    "hold": 10,
    "no revival": 31,
    "freed unasked": 46,
    "held through an edit": 46,
    "held though stale": 138,
    "held against priority": 446,
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = SqliteDatabase(tmp_path_factory.mktemp("simulation") / "sqi.db")
    migrate(database)
    yield database
    database.close()


def play(seeds, database):
    seen = Counter()
    for seed in seeds:
        try:
            History(seed, database, seen).play()
        except Exception as error:
            error.add_note(f"To repeat this history, set SQI_SIMULATION_SEEDS={seed}")
            raise
    return seen


@pytest.mark.parametrize(
    "seeds",
    [*PARTS[:1], *(pytest.param(it, marks=pytest.mark.slow) for it in PARTS[1:])],
    ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}",
)
def test_no_history_breaks_a_promise(seeds, database):
    seen = play(seeds, database)
    if len(seeds) == SEEDS_PER_TEST:
        assert not MUST_HAPPEN - set(+seen)


@pytest.mark.parametrize(
    ("module", "name", "mutant", "message"),
    [
        (attempts, "wait_again", lambda *_: None, "in no place"),
        (attempts.Usage, "add", lambda *_: None, "amount.* is oversubscribed"),
        (checks, "has_seats_in", lambda *_: True, "pool .* is oversubscribed"),
        (classes, "attribute_mismatches", lambda *_: (), "unfit worker"),
        (attempts, "effects", NO_SESSION_END, "has not ended"),
        (Worker, "problem", None, "in trouble got a task"),
        (
            attempts,
            "_RETRIED_OUTCOMES",
            (*attempts._RETRIED_OUTCOMES, Outcome.RETURNED),
            "paid for its worker's trouble",
        ),
        (model_server, "may_be_copy", lambda *_: False, "runs twice at once"),
        (model_server, "follow_clock_step", lambda *_: None, "a wait has grown"),
        (clock, "shorten_retry_delays", lambda *_: None, "a wait has grown"),
        (attempts, "park_if_past_limit", lambda *_: None, "deferred without end"),
        (jobs, "check_revivable", lambda *_: None, "job started too early"),
        *STEERING_MUTANTS.values(),
        *(pytest.param(*it, marks=pytest.mark.slow) for it in HELD_MUTANTS.values()),
    ],
    ids=[
        *("lost task", "amount", "pool", "unfit worker", "stuck job", "trouble ignored"),
        *("trouble charged", "copy let in", "clock set", "clock set while down", "deferrals"),
        "deleted prerequisite",
        *STEERING_MUTANTS,
        *HELD_MUTANTS,
    ],
)
def test_a_broken_scheduler_is_caught(
    module, name, mutant, message, database, monkeypatch, request
):
    monkeypatch.setattr(module, name, mutant)
    first = FIRST_SEEDS.get(request.node.callspec.id, 0)
    with pytest.raises(AssertionError, match=message) as caught:
        play(range(first, first + 1000), database)  # it stops at the first that catches it
    assert "SQI_SIMULATION_SEEDS=" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [(effects.SaveRetryState, "not the committed one"), (effects.AddHistory, "another history")],
)
def test_a_change_that_is_not_stored_is_caught(change, message, database, monkeypatch):
    monkeypatch.setitem(commit._WRITERS, change, lambda _: ())
    with pytest.raises(AssertionError, match=message):
        play(range(1000), database)  # it stops at the first that catches it
