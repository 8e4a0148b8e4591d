"""The worker's main process: it joins the farm, runs what it is given, and stops when told."""

import asyncio
import logging
import os
import secrets
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from sqi import __version__
from sqi.errors import UnavailableError
from sqi.formatting import exact_duration
from sqi.model.lending.availability import Availability
from sqi.protocol.link import (
    PROTOCOL_VERSION,
    Assign,
    AvailabilityChanged,
    CheckRoots,
    Draining,
    Hello,
    Lend,
    ProfileChanged,
)
from sqi.worker.allocation import AllocationEnd, find_allocation_end, process_started_at
from sqi.worker.attempts import Attempts
from sqi.worker.config import WorkerConfig, WorkerSection
from sqi.worker.data_dir import DataDir, hold_data_dir, temporary_data_dir
from sqi.worker.desk import Desk, lower_priority
from sqi.worker.execution.processes import adopt_orphans, hide_from_process_list
from sqi.worker.execution.supervisor import Supervisor
from sqi.worker.execution.task_user import find_task_user
from sqi.worker.files.cache import ChunkCache
from sqi.worker.files.copies import Copies
from sqi.worker.files.roots import RootWatch
from sqi.worker.files.server_access import ServerAccess
from sqi.worker.files.transfers import Transfers
from sqi.worker.health import Health
from sqi.worker.identity import unusable_data_dir
from sqi.worker.inventory import Inventory
from sqi.worker.link import AttemptMessage, Link
from sqi.worker.logs import LogUploader
from sqi.worker.preemption import Preemption
from sqi.worker.preview_upload import Previewer
from sqi.worker.servers import Servers
from sqi.worker.stopping import (
    AFTER_DRAINING,
    ON_PREEMPTION,
    WITH_PARENT,
    before_the_end,
    on_stop_signals,
)
from sqi.worker.workstation import Workstation
from sqi.worker.zombies import is_init, reap_zombies

logger = logging.getLogger(__name__)

# How long to wait for the server to take the last results. The journal keeps any that are left.
_REPORT_TIMEOUT_S = 30.0
_MIN_JOIN_TIMEOUT_S = 60.0


def run_worker(
    config: WorkerConfig, reread_config: Callable[[], WorkerConfig], *, drain: bool = True
) -> None:
    """Work until SIGTERM or SIGINT. Raises SqiError if the server refuses this worker permanently.

    The first signal lets running tasks finish, and the second hands them back to the server.
    Without `drain` the first hands them back, and the worker is gone within a few seconds.
    The same holds for a preemptible worker, and when a worker's allocation is about to end.
    """
    if not config.worker.has_temporary_data_dir:
        return _run_in_data_dir(config, reread_config, drain)
    with temporary_data_dir() as data_dir:

        def moved(config: WorkerConfig) -> WorkerConfig:
            return replace(config, worker=replace(config.worker, data_dir=data_dir))

        return _run_in_data_dir(moved(config), lambda: moved(reread_config()), drain)


def _run_in_data_dir(
    config: WorkerConfig, reread_config: Callable[[], WorkerConfig], drain: bool
) -> None:
    path = config.worker.find_data_dir().resolve()
    hide_from_process_list(config.worker.join_token)
    user = find_task_user(config.worker.run_as_user.strip())

    async def run_agent(data_dir: DataDir, inventory: Inventory) -> None:
        try:
            servers = Servers(config.worker, data_dir.identity)
            # Before the journal is read, so that no task of an earlier run is still alive when its
            # attempt is reported lost.
            supervisor = Supervisor(data_dir.work_dir, user, [config.worker.join_token])
            agent = _Agent(config.worker, inventory, data_dir, supervisor, servers, drain)
        except OSError as error:
            raise unusable_data_dir(path, error) from None
        async with servers.http:
            await agent.run()

    with hold_data_dir(path, user) as data_dir:
        adopt_orphans()
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, lambda *_: None)  # until the agent can act on it
        asyncio.run(run_agent(data_dir, Inventory(config, reread_config)))


class _Agent:
    def __init__(
        self,
        settings: WorkerSection,
        inventory: Inventory,
        data_dir: DataDir,
        supervisor: Supervisor,
        servers: Servers,
        drain: bool,
    ) -> None:
        self._stops_on_disconnect = settings.stop_on_disconnect
        self._idle_limit_s = settings.exit_when_idle.total_seconds()
        self._is_long_lived = not settings.exit_when_idle
        self._inventory = inventory
        self._data_dir = data_dir
        self._hello_profile = inventory.profile
        self._hello_problem = ""
        self._preemption = Preemption() if settings.preemptible else None
        self._signals_to_hand_back = 2 if drain and not settings.preemptible else 1
        self._hand_back = ON_PREEMPTION if settings.preemptible else AFTER_DRAINING
        if not drain:
            self._hand_back = WITH_PARENT
        self._end = find_allocation_end(settings.time_limit, os.environ, process_started_at())
        self._is_out_of_time = False
        self._incarnation = secrets.token_hex(16)
        self._signal_count = 0
        self._has_joined = False
        self._changed = asyncio.Event()
        self._link = Link(servers)
        self._supervisor = supervisor
        self._health = Health(data_dir, supervisor.temporary_root, self._on_health_change)
        self._refused_task_ids: set[str] = set()  # on this link, for the present problem
        self._drains_for_problem = False
        user_name = supervisor.user.name if supervisor.user else ""
        self._previewer = Previewer(
            servers, self._link, supervisor.variables, user_name, inventory.profile.cpu_count
        )
        supervisor.is_server_in_touch = self._link.is_up.is_set
        cache = ChunkCache(data_dir.path / "cache", settings.cache_size_mb * 2**20)
        copies = Copies(data_dir.work_dir / "copies", cache, supervisor.user)
        self._transfers = Transfers(copies, ServerAccess(servers, self._link))
        self._roots = RootWatch(self._link.send)
        self._workstation = Workstation(
            Desk(data_dir.path),
            lambda: inventory.lending,
            self._on_availability,
            self._link.reconnect,
        )
        self._hello_availability = self._workstation.availability
        supervisor.lower_priority = lower_priority
        supervisor.wants_low_priority = lambda: self._workstation.is_lent
        self._attempts = Attempts(
            data_dir.journal,
            self._supervisor,
            inventory,
            self._health,
            self._workstation,
            LogUploader(servers, self._link),
            self._previewer,
            self._transfers,
            self._link,
            self._changed.set,
            self._preemption,
        )

    def hello(self) -> Hello:
        self._health.check()
        self._hello_profile, self._hello_problem = self._inventory.profile, self._health.problem
        self._workstation.review()
        self._hello_availability = self._workstation.availability
        return Hello(
            protocol=PROTOCOL_VERSION,
            version=__version__,
            incarnation=self._incarnation,
            profile=self._hello_profile,
            attempts=self._attempts.ids,
            draining=self._attempts.is_draining,
            problem=self._hello_problem,
            data_dir_id=self._data_dir.id,
            knows_stall_limits=True,
            holds_next_attempts=True,
            remembers_plans=True,
            availability=self._with_end(self._hello_availability),
        )

    def on_welcome(self) -> None:
        if self._attempts.is_draining:  # it may have begun after Hello was sent
            self._link.send(Draining())
        if self._inventory.profile != self._hello_profile:
            self._report_profile()
        if self._problem != self._hello_problem:
            self._link.announce(self._problem)
        if self._workstation.availability != self._hello_availability:
            self._tell_availability()
        self._refused_task_ids.clear()
        self._drains_for_problem = False
        self._attempts.report_all()
        self._has_joined = True
        self._changed.set()

    def on_roots(self, message: CheckRoots) -> None:
        self._roots.on_message(message)

    def on_lend(self, message: Lend) -> None:
        self._workstation.apply(message.lending)

    @property
    def _problem(self) -> str:
        """To an older server, a machine that is not available has a problem."""
        is_told = self._link.server_knows_lending
        return self._health.problem or ("" if is_told else self._workstation.obstacle)

    def _tell_availability(self) -> None:
        if self._link.server_knows_lending:
            self._link.send(self._with_end(self._workstation.availability))

    def _with_end(self, availability: Availability) -> AvailabilityChanged:
        ends_at = self._end.hand_back_at if self._end else None
        return AvailabilityChanged(replace(availability, ends_at=ends_at), time.time())

    def _on_availability(self) -> None:
        self._tell_availability()  # first, so that the server knows why tasks come back
        if not self._link.server_knows_lending:
            self._on_health_change()
        if self._workstation.must_hand_back:
            self._attempts.vacate(self._workstation.obstacle)
        elif obstacle := self._workstation.obstacle:
            self._attempts.return_held(obstacle)

    def _report_profile(self) -> None:
        self._link.send(ProfileChanged(self._inventory.profile))

    def on_message(self, message: AttemptMessage) -> None:
        if isinstance(message, Assign) and self._problem and not message.follows_id:
            # A server too old to read `problem` sends a returned task straight back. It does know
            # Draining, which lasts for as long as the link.
            if message.task_id in self._refused_task_ids and not self._drains_for_problem:
                self._drains_for_problem = True
                self._link.send(Draining())
            self._refused_task_ids.add(message.task_id)
        self._attempts.on_message(message)

    def _on_health_change(self) -> None:
        self._link.announce(self._problem)
        if self._problem:
            self._attempts.return_held(self._problem)
        else:
            self._refused_task_ids.clear()
            if self._drains_for_problem:
                self._link.reconnect()

    def on_link_lost(self) -> None:
        self._attempts.return_held()

    def on_lease_end(self) -> None:
        self._attempts.return_held()
        if self._stops_on_disconnect:
            self._attempts.kill_all(
                "the worker lost touch with the server, and worker.stop_on_disconnect is set"
            )

    async def run(self) -> None:
        on_stop_signals(self._on_signal)
        if sys.platform != "win32":
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, self._inventory.request_reload)
        logger.info("worker %s is starting", self._inventory.profile.name)
        background_tasks = [
            asyncio.create_task(self._link.run(self)),
            asyncio.create_task(self._inventory.watch(self._report_profile)),
            asyncio.create_task(self._health.watch()),
            asyncio.create_task(self._transfers.keep_tidy()),
            asyncio.create_task(self._workstation.watch()),
            asyncio.create_task(self._workstation.probe()),
            asyncio.create_task(self._roots.run()),
            asyncio.create_task(self._wait_and_shut_down()),
        ]
        if self._end:
            background_tasks.append(asyncio.create_task(self._watch_the_end(self._end)))
        if is_init():
            background_tasks.append(asyncio.create_task(reap_zombies()))
        try:
            done, _ = await asyncio.wait(background_tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self._attempts.drain()
            self._attempts.hand_back(max_grace_s=0)
            for task in background_tasks:
                task.cancel()
            await self._supervisor.close()
            if self._preemption:
                self._preemption.release_all()
            await self._previewer.decoders.close()
            await self._transfers.close()
            await asyncio.wait(background_tasks)

    def _on_signal(self) -> None:
        self._signal_count += 1
        if self._preemption:
            self._drain()
            self._preemption.on_signal()
        self._changed.set()

    async def _watch_the_end(self, end: AllocationEnd) -> None:
        left = exact_duration(max(0, round(end.hand_back_at - time.time())))
        logger.info("it hands its tasks back and leaves in %s, by %s", left, end.source)
        await end.wait()
        self._hand_back = before_the_end(end)
        self._is_out_of_time = True
        logger.info("%s", self._hand_back.reason)
        self._changed.set()
        await asyncio.Event().wait()  # a background task that ends would end the worker

    def _drain(self) -> None:
        if not self._attempts.is_draining:
            self._link.send(Draining())  # first, or what is handed back would come straight back
            self._attempts.drain()

    def _must_stop(self) -> bool:
        return bool(self._signal_count) or self._is_out_of_time

    def _must_stop_now(self) -> bool:
        return self._signal_count >= self._signals_to_hand_back or self._is_out_of_time

    async def _wait_for_stop_or_idle(self) -> None:
        attempts, limit_s = self._attempts, self._idle_limit_s
        timeout_s = max(limit_s, _MIN_JOIN_TIMEOUT_S) if limit_s else None
        await self._wait_until(
            lambda: self._must_stop() or bool(limit_s and self._has_joined), timeout_s
        )
        if not (self._signal_count or self._has_joined):
            when = "before the allocation's end" if self._is_out_of_time else f"in {timeout_s:g} s"
            raise UnavailableError(
                f"no server was reached {when}. Check the address given with --server."
            )
        while not self._must_stop():
            await self._wait_until(lambda: self._must_stop() or not attempts.count)
            if not await self._has_activity_within(limit_s):
                logger.info("no task has come for %g s", limit_s)
                return

    async def _has_activity_within(self, timeout_s: float) -> bool:
        received_count = self._attempts.received_count

        def has_activity() -> bool:
            return self._must_stop() or self._attempts.received_count != received_count

        await self._wait_until(has_activity, timeout_s)
        return has_activity()

    async def _wait_and_shut_down(self) -> None:
        attempts, must_stop_now = self._attempts, self._must_stop_now
        await self._wait_for_stop_or_idle()
        self._drain()
        await asyncio.sleep(0.05)  # an idle worker would otherwise be gone before that is sent

        if attempts.running_count and not must_stop_now():
            logger.info(
                "finishing %d running task(s) before stopping; signal again to hand them back",
                attempts.running_count,
            )
        await self._wait_until(lambda: not attempts.running_count or must_stop_now())
        how = self._hand_back
        if attempts.running_count:
            logger.info("handing back %d running task(s)", attempts.running_count)
            attempts.hand_back(how.grace_s, how.reason)
            await self._wait_until(
                lambda: (
                    not attempts.running_count or self._signal_count > self._signals_to_hand_back
                ),
                timeout_s=2 * how.grace_s,
            )
        await self._supervisor.close()

        await self._wait_until(lambda: not attempts.count, how.report_s)
        if attempts.count and not must_stop_now():
            logger.info("waiting for the server to take the last results; signal again to leave")
            timeout_s = _REPORT_TIMEOUT_S if self._is_long_lived else None
            await self._wait_until(lambda: not attempts.count or must_stop_now(), timeout_s)
        if attempts.ids and not self._is_long_lived:
            raise UnavailableError(
                f"the server has not taken {len(attempts.ids)} result(s), "
                "so those tasks will run again"
            )
        if attempts.ids:
            logger.warning(
                "%d result(s) wait for the next start with this data directory", len(attempts.ids)
            )
        logger.info("worker %s has stopped", self._inventory.profile.name)

    async def _wait_until(
        self, condition: Callable[[], bool], timeout_s: float | None = None
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
