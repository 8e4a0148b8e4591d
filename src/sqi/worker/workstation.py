"""Decides whether this machine may render: by its hours, its user, its battery and any pause."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NoReturn

from sqi.model.lending.availability import MAX_TEXT_CHARS, Availability, Unavailable
from sqi.model.lending.schedule import read_schedule, spell_moment
from sqi.model.lending.terms import Lending, OnReturn
from sqi.worker.desk import Desk, Idleness, Pause

logger = logging.getLogger(__name__)

_PAUSE_POLL_S = 0.5
_PROBE_INTERVAL_S = 1.0
_PROBE_TIMEOUT_S = 3.0
_BATTERY_INTERVAL_S = 2.0
_SLEPT_AFTER_S = 10.0
_NO_ANSWER = Idleness(None, "the system does not answer")


def decide(
    own: Lending,
    applied: Lending,
    *,
    now: float,
    pause: Pause | None,
    idleness: Idleness | None,
    is_on_battery: bool,
) -> Availability:
    """`idleness` is None until it has been read."""
    terms = applied.over(own)
    is_open, changes_at = _hours(terms.schedule or (), now - now % 60)
    cause, detail = None, ""
    if pause:
        cause, changes_at = Unavailable.PAUSED, pause.until
    elif not terms.is_workstation:
        pass
    elif idleness is None:
        cause, changes_at = Unavailable.STARTING, None
    elif is_on_battery:
        cause, changes_at = Unavailable.ON_BATTERY, None
    elif terms.idle_after_seconds and (idleness.seconds or 0) >= terms.idle_after_seconds:
        changes_at = None  # the end of its hours would change nothing
    elif is_open:
        pass
    elif not terms.idle_after_seconds:
        cause = Unavailable.OUTSIDE_HOURS
    elif idleness.seconds is None:
        cause, detail = Unavailable.IDLENESS_UNKNOWN, idleness.detail
    else:
        cause = Unavailable.IN_USE
    return Availability(
        cause=cause,
        detail=detail.encode(errors="backslashreplace").decode()[:MAX_TEXT_CHARS],
        changes_at=changes_at,
        changes_text=spell_moment(changes_at, now) if changes_at else "",
        own=own,
        applied=applied,
    )


@lru_cache(maxsize=1)
def _hours(entries: tuple[str, ...], minute: float) -> tuple[bool, float | None]:
    if not entries:
        return False, None
    if sys.platform != "win32":
        time.tzset()  # a laptop travels
    schedule = read_schedule(entries)
    return schedule.is_open(minute), schedule.next_change(minute)


class Workstation:
    def __init__(
        self,
        desk: Desk,
        own_terms: Callable[[], Lending],
        on_change: Callable[[], None],
        on_wake: Callable[[], None],
    ) -> None:
        self._desk = desk
        self._own_terms = own_terms
        self._on_change = on_change
        self._on_wake = on_wake
        self._applied = Lending()
        self._pause: Pause | None = None
        self._idleness: Idleness | None = None
        self._is_on_battery = False
        self._had_to_hand_back = self.is_lent = False
        self._has_new_terms = asyncio.Event()
        self.availability = self._decide()

    @property
    def terms(self) -> Lending:
        return self._applied.over(self._own_terms())

    @property
    def obstacle(self) -> str:
        """Why no task may start. Empty if one may."""
        told = self.availability
        return f"the machine is not available: {told.describe()}" if told.cause else ""

    @property
    def must_hand_back(self) -> bool:
        if self._pause and not self._pause.lets_finish:
            return True
        if self._is_on_battery and self.terms.is_workstation:
            return True
        may_finish = self._pause or self.terms.on_return is OnReturn.FINISH
        return not may_finish and self.availability.cause not in (None, Unavailable.STARTING)

    def apply(self, lending: Lending) -> None:
        """What an admin has set."""
        if lending.idle_after_seconds and not self.terms.idle_after_seconds:
            self._idleness = None
        self._applied = lending
        self._has_new_terms.set()
        self.review()

    def review(self) -> None:
        before = self.availability, self._had_to_hand_back
        self.availability = self._decide()
        self._had_to_hand_back = self.must_hand_back
        if (self.availability, self._had_to_hand_back) != before:
            if self.availability.cause != before[0].cause:
                logger.info("%s", self.obstacle or "the machine is available")
            self._on_change()

    async def watch(self) -> NoReturn:
        while True:
            before = time.time()
            await asyncio.sleep(_PAUSE_POLL_S)
            if time.time() - before > _SLEPT_AFTER_S and self.terms.is_workstation:
                self._idleness = None  # whoever has woken it may be sitting there
                self._on_wake()
            self.review()

    async def probe(self) -> NoReturn:
        reading: asyncio.Future[Idleness] | None = None
        battery_due_s = 0.0
        while True:
            self._has_new_terms.clear()
            if not self.terms.is_workstation:
                self._idleness = None
            else:
                with_battery = time.monotonic() >= battery_due_s or self._idleness is None
                if with_battery:
                    battery_due_s = time.monotonic() + _BATTERY_INTERVAL_S
                # One that hangs is not asked again until it has answered.
                reading = reading or asyncio.ensure_future(
                    asyncio.to_thread(self._read, with_battery)
                )
                await asyncio.wait([reading], timeout=_PROBE_TIMEOUT_S)
                if not self._has_new_terms.is_set():
                    self._idleness = reading.result() if reading.done() else _NO_ANSWER
                    self.review()
                reading = None if reading.done() else reading
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_new_terms.wait(), _PROBE_INTERVAL_S)

    def _read(self, with_battery: bool) -> Idleness:
        if with_battery:
            self._is_on_battery = self._desk.is_on_battery()
        return self._desk.idleness() if self.terms.idle_after_seconds else Idleness(None, "")

    def _decide(self) -> Availability:
        self._pause, self.is_lent = self._desk.pause(), self.terms.is_workstation
        return decide(
            self._own_terms(),
            self._applied,
            now=time.time(),
            pause=self._pause,
            idleness=self._idleness,
            is_on_battery=self._is_on_battery,
        )
