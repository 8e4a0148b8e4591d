"""Comparing what the provider lists with what the farm awaits and knows.

What is remembered here only saves time: a new controller finds out the same, a little later.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sqi.fleet.providers.base import Launch, LaunchState, Provider
from sqi.formatting import duration
from sqi.model.fleets.demand import FleetSupply
from sqi.model.ranges import IndexSet

# No launch is started later than this after it was reserved, so a successor knows when to give up.
START_WINDOW_S = 15.0
JOIN_TIMEOUT_S = 900.0  # from when the provider says that it runs
_LISTING_DELAY_S = 30.0  # a cloud may list a new machine late
_EXIT_TIMEOUT_S = 30.0  # for a launch to end by itself, after its worker has left


@dataclass
class Review:
    starting: list[int] = field(default_factory=list)  # the first to withdraw comes last
    other_count: int = 0  # of the launches that count towards `max_workers` besides those
    stuck_count: int = 0  # of those, the ones that should have ended by now
    released: list[int] = field(default_factory=list)
    failed: dict[int, str] = field(default_factory=dict)  # each with the cause
    to_stop: list[Launch] = field(default_factory=list)
    waiting_words: str = ""


class Reviewer:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._seen: set[int] = set()
        self._started_at_s: dict[int, float] = {}
        self._running_since_s: dict[int, float] = {}
        self._unwanted_since_s: dict[int, float] = {}

    def note_started(self, number: int, now_s: float) -> None:
        self._started_at_s[number] = now_s

    def review(
        self,
        listed: Mapping[int, Launch],
        supply: FleetSupply,
        in_hand: Collection[int],
        now_s: float,
    ) -> Review:
        """`listed` must be older than `supply`. `in_hand` are yet to reach the provider."""
        ages_s = {n: it.age_seconds for it in supply.awaited for n in IndexSet.parse(it.numbers)}
        known, connected = (set(IndexSet.parse(it)) for it in (supply.known, supply.connected))
        self._forget_all_but(ages_s)
        review = Review()
        for number, age_s in ages_s.items():
            if number < supply.current_from:
                review.released.append(number)
            elif launch := listed.get(number):
                self._review_listed(number, launch, review, now_s)
            elif number in in_hand:
                review.starting.append(number)
            else:
                self._review_unlisted(number, age_s, review, now_s)
        given_up = {*review.released, *review.failed}
        unwanted_since_s = {}
        for number, launch in listed.items():
            if number in connected:
                continue
            if number in given_up or launch.state.is_over:
                review.to_stop.append(launch)
            elif number not in ages_s and number not in known:
                since_s = unwanted_since_s[number] = self._unwanted_since_s.get(number, now_s)
                is_overdue = now_s - since_s >= _EXIT_TIMEOUT_S
                review.stuck_count += now_s - since_s >= 2 * _EXIT_TIMEOUT_S
                if launch.state is LaunchState.PENDING or (
                    launch.state is LaunchState.RUNNING and is_overdue
                ):
                    review.to_stop.append(launch)
        self._unwanted_since_s = unwanted_since_s
        alive = {number for number, it in listed.items() if not it.state.is_over}
        review.other_count = len((alive | connected).difference(review.starting))
        review.starting.sort(key=lambda it: (it not in self._running_since_s, it))
        words = Counter(listed[it].words for it in review.starting if it in listed)
        review.waiting_words = next((it for it, _ in words.most_common() if it), "")
        return review

    def _review_listed(self, number: int, launch: Launch, review: Review, now_s: float) -> None:
        self._seen.add(number)
        said = f"; {self._provider.title} says {launch.words}" if launch.words else ""
        if launch.state.is_over:
            review.failed[number] = f"{launch.name} ended before its worker joined{said}"
        elif launch.state is LaunchState.PENDING:
            self._running_since_s.pop(number, None)
            review.starting.append(number)
        elif now_s - self._running_since_s.setdefault(number, now_s) >= JOIN_TIMEOUT_S:
            review.failed[number] = (
                f"{launch.name} has run for {duration(JOIN_TIMEOUT_S)}, and no worker of that name "
                f"has joined{said}; check that it can reach the server"
            )
        elif launch.state is LaunchState.RUNNING:
            review.starting.append(number)

    def _review_unlisted(self, number: int, age_s: float, review: Review, now_s: float) -> None:
        title, started_at_s = self._provider.title, self._started_at_s.get(number)
        if number in self._seen:
            review.failed[number] = (
                f"launch {number} was gone from {title} before its worker joined"
            )
        elif started_at_s is not None and now_s - started_at_s >= _LISTING_DELAY_S:
            review.failed[number] = f"{title} took launch {number}, but does not list it"
        elif started_at_s is None and age_s >= START_WINDOW_S + _LISTING_DELAY_S:
            review.released.append(number)  # its controller was killed before it got so far
        else:
            review.starting.append(number)

    def _forget_all_but(self, awaited: Mapping[int, float]) -> None:
        self._seen &= awaited.keys()
        for times_s in (self._started_at_s, self._running_since_s):
            for number in times_s.keys() - awaited.keys():
                del times_s[number]
