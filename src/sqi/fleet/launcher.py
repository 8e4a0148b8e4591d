"""Starting and stopping one fleet's launches in threads, so that no round waits for a provider."""

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from threading import Event

from sqi.fleet.providers.base import Launch, ProviderError
from sqi.fleet.review import START_WINDOW_S
from sqi.fleet.settings import FleetSettings
from sqi.protocol.joining import FarmAddress
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

_STOP_AGAIN_AFTER_S = 60.0


@dataclass
class Starts:
    """What has become of launches since it was last asked."""

    started: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)


class Launcher:
    def __init__(self, settings: FleetSettings, pool: Executor, clock: Callable[[], float]) -> None:
        self._settings, self._pool, self._clock = settings, pool, clock
        self.in_hand: dict[int, Future[bool]] = {}
        self._stops: dict[str, tuple[tuple[bool, float], Future[bool]]] = {}
        self.stop_refusal = ""  # the latest, unless a stop has succeeded since
        self._is_closing = False
        self._throttled_log = ThrottledLog(logger)

    def start(
        self, prefix: str, numbers: range, address: FarmAddress, token: str, asked_at_s: float
    ) -> None:
        variables, has_failed = worker_variables(self._settings, address), Event()

        def start_one(name: str) -> bool:
            is_late = self._clock() > asked_at_s + START_WINDOW_S
            if is_late or has_failed.is_set() or self._is_closing:
                return False
            try:
                self._settings.provider.start(name, {**variables, "SQI_WORKER_NAME": name}, token)
            except ProviderError:
                has_failed.set()
                raise
            return True

        for number in numbers:
            self.in_hand[number] = self._pool.submit(start_one, f"{prefix}{number}")

    def take_starts(self) -> Starts:
        starts = Starts()
        for number in [number for number, it in self.in_hand.items() if it.done()]:
            try:
                was_started = self.in_hand.pop(number).result()
                (starts.started if was_started else starts.skipped).append(number)
            except ProviderError as error:
                starts.refused[number] = f"{self._settings.provider.title} says {error}"
        return starts

    def stop(self, launches: Iterable[Launch], listed: Mapping[int, Launch]) -> None:
        """Once for each that is over, and again after a while for one that goes on."""
        now_s, names = self._clock(), {it.name for it in listed.values()}
        self._stops = {name: it for name, it in self._stops.items() if name in names}
        for launch in launches:
            is_over = launch.state.is_over
            if launch.name in self._stops:
                (was_over, at_s), earlier = self._stops[launch.name]
                if not earlier.done() or (was_over and is_over and earlier.result()):
                    continue
                if is_over == was_over and now_s - at_s < _STOP_AGAIN_AFTER_S:
                    continue
            self._stops[launch.name] = (is_over, now_s), self._pool.submit(self._stop_one, launch)

    def close(self) -> None:
        self._is_closing = True
        self._pool.shutdown()

    def _stop_one(self, launch: Launch) -> bool:
        if self._is_closing:
            return False
        try:
            self._settings.provider.stop(launch)
        except ProviderError as error:
            self.stop_refusal = f"{self._settings.provider.title} says {error}"
            failure = f"fleet {self._settings.name} cannot stop a launch, and will try again"
            self._throttled_log.error(f"{failure}; {self.stop_refusal}")
            return False
        self.stop_refusal = ""
        return True


def worker_variables(settings: FleetSettings, address: FarmAddress) -> dict[str, str]:
    size = settings.size
    variables = {
        "SERVER_URL": settings.server_url or address.url,
        "SERVER_PIN": address.pin,
        "EXIT_WHEN_IDLE": f"{settings.idle_timeout_s}s",
        "PREEMPTIBLE": "true",
        "TIME_LIMIT": size.time_limit_s and f"{size.time_limit_s}s",
        "HARDWARE_CPU_COUNT": size.cpus,
        "HARDWARE_RAM_MB": size.memory_mb,
    }
    return {f"SQI_WORKER_{key}": str(it) for key, it in variables.items() if it} | dict(
        settings.env
    )
