"""Emptying the outbox towards the addresses, each in a task and at a pace of its own."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from contextlib import suppress

from sqi.backoff import backoff_s
from sqi.errors import UnavailableError
from sqi.model.notifications import Address
from sqi.scheduler.effects import Effect, QueueAlert
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.runtime.loop import Listener
from sqi.server.runtime.notifications import sending
from sqi.store import addresses
from sqi.store.database import Database
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

MAX_OWED_ALERTS = 10_000  # to each address

_QUIET_S = 2.0  # a flood is over when nothing has come for this long
_LONGEST_GATHERING_S = 60.0
_MESSAGES_PER_MINUTE = 6
_ROUND_PAUSE_S = 0.25
_SHORTEST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 600.0
_DATABASE_PAUSE_S = 5.0
_GIVE_UP_AFTER_S = 3 * 24 * 3600


class Notifier(Listener):
    def __init__(self, config: ServerConfig, database: Database, own_url: str) -> None:
        self.owed_count = 0
        self.results = {"delivered": 0, "failed": 0, "dropped": 0}
        self._public_url, self._own_url = config.public_url, own_url
        self._database = database
        self._throttled_log = ThrottledLog(logger)
        self._woken = asyncio.Event()
        self._couriers: dict[str, asyncio.Task[None]] = {}  # by the address's id
        self._sent_at_s: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_MESSAGES_PER_MINUTE)
        )

    def state_loaded(self, state: SchedulerState) -> None:
        self._woken.set()  # an earlier term, or a commit that reported failure, may have left some

    async def committed(self, effects: list[Effect]) -> None:
        if QueueAlert in map(type, effects):
            self._woken.set()

    def farm_url(self, address: Address) -> str:
        """Where the links in its messages lead."""
        return (self._public_url or address.proxy_url or self._own_url).rstrip("/")

    def start_over(self, address_id: str) -> None:
        """End the pause of an address that has been removed, or has just proved to work."""
        if courier := self._couriers.get(address_id):
            courier.cancel()

    async def deliver(self) -> None:
        """Runs until cancelled."""
        async with asyncio.TaskGroup() as group:
            while True:
                await self._woken.wait()
                self._woken.clear()
                try:
                    owed = await asyncio.to_thread(addresses.count_owed, self._database)
                except UnavailableError:
                    await asyncio.sleep(_DATABASE_PAUSE_S)
                    self._woken.set()
                    continue
                self.owed_count = sum(owed.values())
                self._couriers = {key: it for key, it in self._couriers.items() if not it.done()}
                for address_id in owed.keys() - self._couriers.keys():
                    courier = self._couriers[address_id] = group.create_task(self._run(address_id))
                    courier.add_done_callback(lambda _: self._woken.set())
                await asyncio.sleep(_ROUND_PAUSE_S)

    async def _run(self, address_id: str) -> None:
        try:
            await self._gather(address_id)
            pause_s = await self._send_owed(address_id)
        except UnavailableError as error:
            self._throttled_log.error(f"notifications must wait: {error}")
            pause_s = _DATABASE_PAUSE_S
        await asyncio.sleep(pause_s)

    async def _gather(self, address_id: str) -> None:
        """Wait for what belongs in the same message."""
        sent_at_s = self._sent_at_s[address_id]
        if len(sent_at_s) == _MESSAGES_PER_MINUTE:
            await asyncio.sleep(max(0.0, sent_at_s[0] + 60 - time.monotonic()))
        seen = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_GATHERING_S):
                while seen != (seen := await self._newest(address_id)):
                    await asyncio.sleep(_QUIET_S)

    async def _newest(self, address_id: str) -> int | None:
        return await asyncio.to_thread(addresses.newest_owed, self._database, address_id)

    async def _send_owed(self, address_id: str) -> float:
        """Send all that is owed as one message. Returns the seconds until the next try."""
        database = self._database
        destination = await asyncio.to_thread(addresses.find_destination, database, address_id)
        owed = await asyncio.to_thread(addresses.owed_alerts, database, address_id, MAX_OWED_ALERTS)
        if destination is None or not owed:
            return 0.0
        address = destination.address
        problem = await sending.send(destination.url, list(owed.values()), self.farm_url(address))
        now, up_to = time.time(), max(owed)
        if problem:
            too_old = (key for key, alert in owed.items() if now - alert.at > _GIVE_UP_AFTER_S)
            up_to = max(too_old, default=min(owed) - 1)
        count = await asyncio.to_thread(addresses.settle, database, address_id, up_to, problem, now)
        self.results["failed" if problem else "delivered"] += len(owed)
        subject = f"address {address.id[:8]} ({address.service})"
        if (dropped_count := count if problem else count - len(owed)) > 0:
            self.results["dropped"] += dropped_count
            self._throttled_log.error(f"dropping the oldest notifications that {subject} is owed")
        if not problem:
            self._sent_at_s[address_id].append(time.monotonic())
            return 0.0
        self._throttled_log.error(f"notifying {subject} failed: {problem}; it will be repeated")
        return backoff_s(address.failure_count, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S)
