"""A workstation's hours, and what it decides from them."""

import time
from datetime import datetime

import pytest

from sqi.errors import InputError
from sqi.model.lending.availability import Unavailable
from sqi.model.lending.schedule import read_schedule, spell_moment
from sqi.model.lending.terms import Lending
from sqi.worker.config import load_worker_config
from sqi.worker.desk import Idleness, Pause
from sqi.worker.workstation import decide

NIGHTS = ("Mon-Fri 19:00-08:00", "Sat-Sun")
BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", BERLIN)
        time.tzset()
        yield
    time.tzset()


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("entries", "now", "is_open", "change"),
    [
        (NIGHTS, "2026-03-23 07:00", False, "2026-03-23 19:00"),  # a Monday
        (NIGHTS, "2026-03-23 18:59:59", False, "2026-03-23 19:00"),
        (NIGHTS, "2026-03-24 00:00", True, "2026-03-24 08:00"),
        (NIGHTS, "2026-03-27 19:00", True, "2026-03-30 00:00"),
        (["Sun 22:07-06:11"], "2026-03-23 01:00", True, "2026-03-23 06:11"),
        (["19:00-08:00"], "2026-03-28 19:00+01:00", True, "2026-03-29 08:00+02:00"),
        (["19:00-08:00"], "2026-10-24 19:00+02:00", True, "2026-10-25 08:00+01:00"),
        (["02:30-05:00"], "2026-03-29 01:00+01:00", False, "2026-03-29 03:00+02:00"),
        (["fri \u2013 MONDAY"], "2026-03-24 00:00", False, "2026-03-27 00:00"),
        (["Tue, Thu 9 - 24"], "2026-03-25 00:00", False, "2026-03-26 09:00"),
        (["Mon-Sun"], "2026-03-25 00:00", True, None),
    ],
)
def test_hours_go_by_the_clock_on_the_wall(entries, now, is_open, change):
    schedule = read_schedule(entries)
    assert schedule.is_open(at(now)) == is_open
    assert schedule.next_change(at(now)) == (change and at(change))


def test_a_moment_that_is_not_within_a_day_has_its_day():
    assert spell_moment(at("2026-03-24 08:00"), at("2026-03-23 19:00")) == "08:00"
    assert spell_moment(at("2026-03-28 00:00"), at("2026-03-23 19:00")) == "00:00 on Saturday"


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Mon-Fri 19:00-08:00; Sat-Sun", NIGHTS),
        ("Mon-Fri 19:00-08:00,Sat-Sun", NIGHTS),
        ('["Mon-Fri 19:00-08:00", "Sat-Sun"]', NIGHTS),
        ("Mon,Wed 12:00-13:00", "not clear whether the hours are also"),
        ("Mon 7pm-8am", "no entry of a schedule"),
        ("Weekdays", "no day or range"),
        ("Mon 19:00-25:00", "no clock shows"),
        ("Mon 08:00-08:00", "no clear length"),
        ("Mon;" * 101, "up to 100 entries"),
    ],
)
def test_a_schedule_is_read_as_typed_or_refused_with_the_cause(monkeypatch, text, result):
    monkeypatch.setenv("SQI_WORKER_SCHEDULE", text)
    if isinstance(result, tuple):
        assert load_worker_config(None, {}).worker.schedule == result
    else:
        with pytest.raises(InputError, match=f"SQI_WORKER_SCHEDULE.*{result}"):
            load_worker_config(None, {})


HOURS, IDLE = Lending(schedule=NIGHTS), Lending(idle_after_seconds=900)
DAY, NIGHT = "2026-03-24 12:00", "2026-03-24 23:00"


@pytest.mark.parametrize(
    ("own", "now", "facts", "cause", "changes"),
    [
        (Lending(), DAY, {"is_on_battery": True}, None, ""),
        (Lending(), DAY, {"pause": Pause(None, False)}, Unavailable.PAUSED, ""),
        (HOURS, DAY, {"idle_s": 9999}, Unavailable.OUTSIDE_HOURS, "19:00"),
        (HOURS, NIGHT, {}, None, "08:00"),
        (HOURS, NIGHT, {"is_on_battery": True}, Unavailable.ON_BATTERY, ""),
        (HOURS, DAY, {"applied": Lending(schedule=())}, None, ""),
        (IDLE, DAY, {"idle_s": 899}, Unavailable.IN_USE, ""),
        (IDLE, DAY, {"idle_s": 900}, None, ""),
        (IDLE, DAY, {"idle_s": 900, "is_on_battery": True}, Unavailable.ON_BATTERY, ""),
        (IDLE, DAY, {"idle_s": None}, Unavailable.IDLENESS_UNKNOWN, ""),
        (IDLE, DAY, {"applied": HOURS}, Unavailable.IN_USE, "19:00"),
        (IDLE, DAY, {"applied": HOURS, "idle_s": 900}, None, ""),
        (IDLE, NIGHT, {"applied": HOURS, "idle_s": None}, None, "08:00"),
    ],
)
def test_a_machine_renders_in_its_hours_or_when_idle(own, now, facts, cause, changes):
    told = decide(
        own,
        facts.get("applied", Lending()),
        now=at(now),
        pause=facts.get("pause"),
        idleness=Idleness(facts.get("idle_s", 0), "no display"),
        is_on_battery=facts.get("is_on_battery", False),
    )
    assert (told.cause, told.changes_text) == (cause, changes)
