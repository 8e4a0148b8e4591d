"""The rounds of `sqi fleet run`: claim, list, read the demand, decide, report, and then act."""

import logging
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from threading import Event

from sqi.client.fleets import ControllerCalls
from sqi.errors import ConflictError, NotFoundError, SqiError, UnavailableError
from sqi.fleet.deciding import Decision, FleetView, decide
from sqi.fleet.launcher import Launcher
from sqi.fleet.listing import Listing
from sqi.fleet.review import Review, Reviewer
from sqi.fleet.settings import FleetSettings
from sqi.fleet.wording import describe_decision
from sqi.formatting import counted, one_line
from sqi.model.fleets.demand import FleetSupply
from sqi.model.fleets.names import MAX_FOUND_NUMBER
from sqi.protocol.fleets import MAX_LAUNCHES_PER_REPORT, MAX_WORDS_CHARS, FleetClaim, FleetReport
from sqi.protocol.joining import FarmAddress
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

ROUND_S = 3.0
_LISTING_TIMEOUT_S = 30  # after this, the other fleets go on without that one
_RENEWAL_S = 5
_CALLS_AT_ONCE = 8  # to one provider


class Controller:
    def __init__(
        self,
        fleets: Sequence[FleetSettings],
        api: ControllerCalls,
        clock: Callable[[], float] = time.monotonic,
        make_pool: Callable[[int], Executor] = ThreadPoolExecutor,
    ) -> None:
        self._api, self._id = api, secrets.token_hex(8)
        self._runs = [_FleetRun(it, api, self._id, clock, make_pool) for it in fleets]
        self._listers = make_pool(len(fleets))

    def run(self, stop: Event) -> None:
        throttled_log, is_cut_off = ThrottledLog(logger), False
        try:
            while not stop.is_set():
                try:
                    self.run_round()
                except UnavailableError as error:
                    throttled_log.error(f"no worker is started for now: {error}")
                    is_cut_off = True
                else:
                    if is_cut_off:
                        logger.info("the server answers again")
                    is_cut_off = False
                stop.wait(ROUND_S)
        finally:
            for run in self._runs:
                run.leave()

    def run_round(self) -> None:
        if not (runs := [it for it in self._runs if it.claim()]):
            return
        asked = list(filter(None, [it.ask_provider(self._listers) for it in runs]))
        for _ in range(_LISTING_TIMEOUT_S // _RENEWAL_S):
            if not wait(asked, _RENEWAL_S).not_done:
                break
            runs = [it for it in runs if it.claim()]  # or a standby would take over
        for run in runs:
            run.take_answer()
        demand = self._api.demand()
        supplies = {it.name: it for it in demand.fleets}
        # Somebody may have had a fleet forgotten, or taken it over, since it was claimed.
        views = {
            run: run.view(supply)
            for run in runs
            if (supply := supplies.get(run.settings.name)) and supply.digest == run.digest
        }
        decisions = decide(list(views.values()), demand)
        for run, view in views.items():
            with suppress(ConflictError, NotFoundError):
                run.act(view, decisions[run.settings.name])


class _FleetRun:
    def __init__(
        self,
        settings: FleetSettings,
        api: ControllerCalls,
        controller_id: str,
        clock: Callable[[], float],
        make_pool: Callable[[int], Executor],
    ) -> None:
        self.settings, self.digest = settings, settings.digest
        self._api, self._controller_id, self._clock = api, controller_id, clock
        self._listing = Listing(settings.provider)
        self._reviewer = Reviewer(settings.provider)
        self._launcher = Launcher(settings, make_pool(_CALLS_AT_ONCE), clock)
        self._answer: Future[None] | None = None
        self._prefix = self._fault = ""
        self._expected_count: int | None = None  # of live launches, while none is starting
        # These two are kept until the server has heard them.
        self._skipped: list[int] = []
        self._refused: dict[int, str] = {}
        self._told: dict[str, str] = {}

    def claim(self) -> bool:
        settings = self.settings
        claim = FleetClaim(
            controller_id=self._controller_id,
            controller_host=socket.gethostname(),
            provider=settings.provider.title,
            digest=self.digest,
            max_workers=settings.max_workers,
        )
        try:
            fleet = self._api.claim(settings.name, claim)
        except ConflictError as error:
            self._tell("role", f"standing by, as {error}")
            self._listing, self._answer = Listing(settings.provider), None
            return False
        self._tell("role", f"in control, with up to {counted(settings.max_workers, 'worker')}")
        self._tell("offer", f"it offers {fleet.offer.describe()}" if fleet.offer else "")
        self._prefix = fleet.launch_prefix
        worker_count = fleet.busy_count + fleet.idle_count
        self._expected_count = None if fleet.starting_count else worker_count
        return True

    def ask_provider(self, pool: Executor) -> Future[None] | None:
        """None if it has yet to answer from an earlier round."""
        if self._answer:
            return None
        self._take_starts()  # first, so that the listing has all that is no longer in hand
        arguments = self._prefix, self._expected_count, self._clock()
        self._answer = pool.submit(self._listing.refresh, *arguments)
        return self._answer

    def take_answer(self) -> None:
        self._fault = f"{self.settings.provider.title} has not answered for {_LISTING_TIMEOUT_S} s"
        if self._answer and self._answer.done():
            self._answer.result()
            self._answer, self._fault = None, self._listing.fault
        self._tell("fault", self._fault, logging.ERROR)

    def view(self, supply: FleetSupply) -> FleetView:
        if fault := self._fault:
            return FleetView(
                self.settings, supply, Review(starting=list(supply.awaited_numbers)), fault
            )
        reviewer, settled = self._reviewer, {*self._skipped, *self._refused}
        in_hand = self._launcher.in_hand.keys() | settled
        review = reviewer.review(self._listing.launches, supply, in_hand, self._clock())
        review.starting = [it for it in review.starting if it not in settled]
        review.released += self._skipped
        review.failed |= self._refused
        return FleetView(self.settings, supply, review)

    def act(self, view: FleetView, decision: Decision) -> None:
        review, plan, listed = view.review, decision.plan, self._listing.launches
        # One that is not listed yet cannot be stopped, and is withdrawn in a later round.
        withdrawn = [it for it in review.starting[::-1][: plan.withdraw_count] if it in listed]
        withdrawn = withdrawn[: max(0, MAX_LAUNCHES_PER_REPORT - len(review.released))]
        failed = list(review.failed)[-MAX_LAUNCHES_PER_REPORT:]
        report = FleetReport(
            controller_id=self._controller_id,
            start_count=plan.start_count,
            next_number=view.supply.next_number,
            highest_number=min(max([view.supply.highest_known, *listed]), MAX_FOUND_NUMBER),
            released=(review.released + withdrawn)[:MAX_LAUNCHES_PER_REPORT],
            failed=failed,
            failure_words=_fit(review.failed[failed[-1]]) if failed else "",
            waiting_words=_fit(review.waiting_words),
            fault=_fit(view.fault),
            hindrance=_fit(self._hindrance(view, decision)),
        )
        address = self._api.address() if plan.start_count else FarmAddress("")
        asked_at_s = self._clock()
        reserved = self._api.report(self.settings.name, report)
        if not view.fault:
            self._skipped, self._refused = self._skipped[MAX_LAUNCHES_PER_REPORT:], {}
        log = partial(self._log, logging.INFO)
        if failed:
            self._log(logging.WARNING, report.failure_words)
        if withdrawn:
            log(f"withdrawing {counted(len(withdrawn), 'pending worker')}, no longer needed")
        if reserved.count:
            log("; ".join(describe_decision(decision, "starting")))
        self._launcher.stop([*review.to_stop, *map(listed.__getitem__, withdrawn)], listed)
        numbers = range(reserved.first_number, reserved.first_number + reserved.count)
        self._launcher.start(self._prefix, numbers, address, reserved.join_token, asked_at_s)

    def leave(self) -> None:
        self._launcher.close()
        self._take_starts()
        unstarted = [*self._skipped, *self._refused][:MAX_LAUNCHES_PER_REPORT]
        report = FleetReport(controller_id=self._controller_id, released=unstarted, is_leaving=True)
        if self._prefix:
            with suppress(SqiError):  # the claim runs out by itself
                self._api.report(self.settings.name, report)

    def _hindrance(self, view: FleetView, decision: Decision) -> str:
        if count := view.review.stuck_count:
            words = self._launcher.stop_refusal
            stuck = f"{count:,} of its launches {'has' if count == 1 else 'have'} no worker"
            return f"{stuck}, and will not end{words and f'; {words}'}"
        return decision.restraint if decision.is_held_back else ""

    def _take_starts(self) -> None:
        starts = self._launcher.take_starts()
        for number in starts.started:
            self._reviewer.note_started(number, self._clock())
            self._expected_count = None  # its worker may have come and gone already
        self._skipped += starts.skipped
        self._refused |= starts.refused

    def _tell(self, subject: str, text: str, level: int = logging.INFO) -> None:
        """Once, until there is something else to say."""
        if text and self._told.get(subject) != text:
            self._log(level, text)
        self._told[subject] = text

    def _log(self, level: int, text: str) -> None:
        logger.log(level, "fleet %s: %s", self.settings.name, text)


def _fit(words: str) -> str:
    return one_line(words[:MAX_WORDS_CHARS])
