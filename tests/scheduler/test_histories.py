"""Random histories of crashes, duplicates, reordering and partitions.

SQI_SIMULATION_SEEDS chooses other seeds: `0-99999` for many, `417` for one.
"""

import os
from collections import Counter
from types import SimpleNamespace

import pytest

from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.scheduler import effects
from sqi.scheduler.entities import Worker
from sqi.scheduler.lifecycle import attempts, clock, jobs
from sqi.scheduler.placement import checks, classes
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
}

NO_SESSION_END = SimpleNamespace(
    **vars(effects) | {"SendSessionEnd": lambda connection, _: effects.Send(connection)}
)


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


@pytest.mark.parametrize("seeds", PARTS, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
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
    ],
    ids=[
        *("lost task", "amount", "pool", "unfit worker", "stuck job", "trouble ignored"),
        *("trouble charged", "copy let in", "clock set", "clock set while down", "deferrals"),
        "deleted prerequisite",
    ],
)
def test_a_broken_scheduler_is_caught(module, name, mutant, message, database, monkeypatch):
    monkeypatch.setattr(module, name, mutant)
    with pytest.raises(AssertionError, match=message) as caught:
        play(range(1000), database)  # it stops at the first that catches it
    assert "SQI_SIMULATION_SEEDS=" in caught.value.__notes__[0]


def test_a_change_that_is_not_stored_is_caught(database, monkeypatch):
    monkeypatch.setitem(commit._WRITERS, effects.SaveRetryState, lambda _: ())
    with pytest.raises(AssertionError, match="not the committed one"):
        play(range(1000), database)  # it stops at the first that catches it
