"""What this worker has, kept up to date while it runs."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from sqi.capabilities.detect import Scan
from sqi.capabilities.real_host import RealHost
from sqi.errors import InputError, SqiError
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.offer import make_offer
from sqi.model.profile import WorkerProfile, find_excess
from sqi.protocol.link import Assign
from sqi.worker.config import WorkerConfig
from sqi.worker.execution.task_environment import TaskSetup, set_up_task, task_variables_of
from sqi.worker.profile import profile_from_scan, scan_worker

logger = logging.getLogger(__name__)


class Inventory:
    def __init__(self, config: WorkerConfig, reread_config: Callable[[], WorkerConfig]) -> None:
        self._config = config
        self.lending = config.worker.lending
        self._reread_config = reread_config
        self._is_reload_wanted = asyncio.Event()
        self.scan = scan_worker(config, RealHost())
        self.profile = profile_from_scan(config, self.scan)
        if excess := find_excess(self.profile):
            raise InputError(excess)
        self._offer = make_offer(self.profile)
        # Consecutive tasks nearly always ask the same.
        self._last_met: tuple[object, ...] = ()
        self._last_set_up: tuple[tuple[object, ...], TaskSetup] | None = None
        _log_new_warnings(self.scan, None)

    def missing_for(self, assign: Assign) -> list[str]:
        """What the task needs and this worker has lost since the server last heard of it."""
        question = (self.profile, assign.requirements, assign.allotment.gpu_ids)
        if question == self._last_met:
            return []
        gpu_ids = {gpu.id for gpu in self.profile.gpus}
        missing = [
            *(mismatch.need.name for mismatch in find_mismatches(assign.requirements, self._offer)),
            *(f"GPU {gpu_id}" for gpu_id in assign.allotment.gpu_ids if gpu_id not in gpu_ids),
        ]
        if not missing:
            self._last_met = question
        return missing

    def set_up(self, assign: Assign) -> TaskSetup:
        question = (self.profile, self.scan, assign.requirements, assign.allotment)
        if self._last_set_up is None or self._last_set_up[0] != question:
            gpus = self.scan.hardware.gpus
            setup = set_up_task(
                assign,
                self.profile,
                gpus.value,
                withholds_cpus=self.profile.cpu_count < (os.cpu_count() or 1),
                withholds_gpus=gpus.withholds_more,
            )
            self._last_set_up = question, setup
        last = self._last_set_up[1]
        return TaskSetup(last.variables, last.program_dirs, last.note, task_variables_of(assign))

    def request_reload(self) -> None:
        self._is_reload_wanted.set()

    async def watch(self, on_change: Callable[[], None]) -> NoReturn:
        logged_excess = None
        while True:
            interval_s = self._config.capabilities.refresh_interval.total_seconds()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_reload_wanted.wait(), interval_s or None)
            if self._is_reload_wanted.is_set():
                self._is_reload_wanted.clear()
                await asyncio.to_thread(self._reload_settings)
            try:
                scan = await asyncio.to_thread(scan_worker, self._config, RealHost(), self.scan)
            except Exception:
                logger.exception("detection failed; keeping what was found before")
                continue
            profile = profile_from_scan(self._config, scan)
            excess = find_excess(profile)
            if excess and excess != logged_excess:
                logger.error("keeping what was found before: %s", excess)
            logged_excess = excess
            if excess:
                continue
            _log_new_warnings(scan, self.scan)
            before, self.profile = self.profile, profile
            self.scan, self._offer = scan, make_offer(self.profile)
            if self.profile != before:
                logger.info("capabilities changed: %s", _describe_change(before, self.profile))
                on_change()

    def _reload_settings(self) -> None:
        """Reload the settings that describe the machine, but not its identity or its server."""
        try:
            fresh = self._reread_config()
        except SqiError as error:
            logger.error("keeping the old settings: %s", error)
            return
        worker = replace(
            self._config.worker,
            capability_tags=fresh.worker.capability_tags,
            compute_location=fresh.worker.compute_location,
            farm_id=fresh.worker.farm_id,
            queue_id=fresh.worker.queue_id,
            attributes=fresh.worker.attributes,
            amounts=fresh.worker.amounts,
            schedule=fresh.worker.schedule,
            idle_after=fresh.worker.idle_after,
            on_return=fresh.worker.on_return,
        )
        self._config = replace(fresh, worker=worker)
        self.lending = worker.lending
        logger.info("read the settings again")


def _log_new_warnings(scan: Scan, earlier: Scan | None) -> None:
    for warning in scan.warnings:
        if earlier is None or warning not in earlier.warnings:
            logger.warning("%s", warning)


def _describe_change(before: WorkerProfile, after: WorkerProfile) -> str:
    gained = [f"+{key}" for key, tag in after.tags.items() if before.tags.get(key) != tag]
    lost = [f"-{key}" for key in before.tags if key not in after.tags]
    others = [
        name
        for name in after.__struct_fields__
        if name != "tags" and getattr(before, name) != getattr(after, name)
    ]
    return ", ".join(gained + lost + others)
