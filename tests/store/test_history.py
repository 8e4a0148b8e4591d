"""Finding entries of the history, and its limits."""

import pytest

from sqi.errors import BadRequestError, UnavailableError
from sqi.model import history as limits
from sqi.model.history import HistoryEntry, HistoryFilter, SubjectKind
from sqi.model.listing import PageRequest
from sqi.model.states import Role
from sqi.scheduler import effects, events
from sqi.store import history, schema
from sqi.store.commit import commit
from sqi.store.load import load_state
from sqi.store.tokens import TokenRecord, load_tokens, save_token
from sqi.store.transfer import copy_farm
from tests.support.builders import Bench
from tests.support.frame_bench import FrameBench
from tests.support.listed_frames import frame_space

DAY_S = 24 * 3600


def entry(action, subject_id="a1", name="oak", *, kind="worker", actor=None, at=0.0):
    return HistoryEntry(
        at=at,
        actor=actor,
        subject_kind=SubjectKind(kind),
        subject_id=subject_id,
        subject_name=name,
        action=str(action),
    )


def add(database, *entries):
    commit(database, map(effects.AddHistory, entries))


def actions(database, **wanted):
    found, total = history.list_entries(database, HistoryFilter(**wanted), PageRequest(limit=100))
    assert total == len(found)
    return " ".join(it.entry.action for it in found)


def test_a_subject_is_found_by_id_by_any_name_that_it_had_or_by_the_start_of_its_id(database):
    add(
        database,
        entry("a", "ab12-1", "Straße"),
        entry("b", "ab12-1", "elm"),
        entry("c", "ab34-1", "STRASSE"),
        entry("d", "cd56-1", "ab12", kind="queue"),
        entry("e", "ef78-1", "elm", kind="token"),
    )
    assert actions(database, subject="strasse") == "a b c"
    assert actions(database, subject="ab12") == "d"
    assert actions(database, subject="AB12", subject_kind=SubjectKind.WORKER) == "a b"
    assert actions(database, subject="ab12-") == actions(database, subject="ab12-1") == "a b"
    assert actions(database, subject="elm") == "a b e"
    assert actions(database, subject="elm", with_tokens=False) == "a b"
    for unknown in ("ef", "%", "_b", "\0"):
        assert actions(database, subject=unknown, with_tokens=False) == ""
    with pytest.raises(BadRequestError, match="ab12-1, ab34-1; give more"):
        actions(database, subject="ab")


def test_entries_are_filtered_by_actor_and_paged_in_the_order_of_writing(database):
    add(database, *(entry(n, actor=[None, "farm", "ann"][n % 3], at=-n) for n in range(6)))
    assert actions(database, by_farm=True) == "0 3"
    assert actions(database, by_farm=False, subject_id="a1") == "1 2 4 5"
    assert actions(database, actors=("farm",)) == "1 4"
    paging = PageRequest(limit=2, offset=1, descending=True)
    page, total = history.list_entries(database, HistoryFilter(), paging)
    assert ([it.entry.action for it in page], total) == (["4", "3"], 6)
    assert actions(database, before_id=page[-1].id) == "0 1 2"


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "KEPT_PER_SUBJECT", 3)
    monkeypatch.setattr(limits, "KEPT_PER_KIND", 5)
    monkeypatch.setattr(history, "_ROWS_DELETED_AT_ONCE", 2)


def test_a_flapping_worker_pushes_out_only_its_own_comings_and_goings(database, small_limits):
    add(database, entry("other", "b2"), entry("disabled", actor="ann"), *map(entry, range(10)))
    assert list(history.prune_history(database, 0)) == [2, 2, 2, 1]
    assert actions(database) == "other disabled 7 8 9"


def test_many_workers_push_out_neither_jobs_nor_what_people_did(database, small_limits):
    add(database, entry("completed", "j", kind="job"), entry("disabled", actor="ann"))
    add(database, *(entry(n, str(n)) for n in range(8)))
    list(history.prune_history(database, 0))
    assert actions(database) == "completed disabled 3 4 5 6 7"


def test_old_entries_go(database, small_limits):
    add(database, *(entry(n, str(n), at=n * DAY_S) for n in range(5)))
    list(history.prune_history(database, (limits.KEPT_DAYS + 2.5) * DAY_S))
    assert actions(database) == "3 4"


def test_a_token_is_not_stored_without_its_entry(database):
    with database.writing() as connection:
        schema.history.drop(connection)
    token = TokenRecord(id="1", secret_hash="1", name="ann", role=Role.ADMIN, created_at=0)
    with pytest.raises(UnavailableError):
        save_token(database, token, entry("created"))
    assert load_tokens(database) == []


def test_a_restart_does_not_forget_which_workers_are_away(database):
    bench = Bench()
    for name in ("oak", "elm"):
        bench.join(name)
        commit(database, bench.sent(effects.SaveWorker))
    bench.do(events.WorkerLost("oak"))
    commit(database, bench.sent(effects.SaveWorker))
    assert {it.id: it.is_away for it in load_state(database).workers} == {"oak": True, "elm": False}


def test_workers_that_reconnect_after_a_restart_add_nothing(database):
    bench = FrameBench(database, worker_count=5)
    bench.start("job", frame_space(range(3)))
    before = actions(database)
    bench.restart()
    assert actions(database) == before


def test_a_copied_farm_goes_on_with_its_history(sqlite_database, postgres_database):
    add(sqlite_database, entry("joined"), entry("disabled", actor="ann"))
    copy_farm(sqlite_database.path, postgres_database)
    add(postgres_database, entry("lost"))
    assert actions(postgres_database, subject="OAK") == "joined disabled lost"
