"""The machine as somebody's desk: whether they use it, and whether they have paused it."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from sqi.capabilities.idleness.probe import IdlenessProbe
from sqi.capabilities.idleness.reading import Idleness
from sqi.capabilities.probes.battery import probe_battery
from sqi.capabilities.probes.reading import take_reading
from sqi.capabilities.real_host import RealHost
from sqi.worker.desk.mailbox import Mailbox, Pause
from sqi.worker.desk.priority import lower_priority

__all__ = ["Desk", "Idleness", "Pause", "lower_priority"]

logger = logging.getLogger(__name__)


class Desk:
    def __init__(self, data_dir: Path) -> None:
        self._host = RealHost()
        self._probe = IdlenessProbe(self._host)
        self._mailbox = Mailbox(data_dir)
        try:
            self._mailbox.prepare()
        except OSError as error:
            logger.warning("`sqi-worker pause` will not reach this worker: %s", error)

    def pause(self) -> Pause | None:
        """None also once it has run out."""
        try:
            pause = self._mailbox.read_pause()
        except OSError:
            with suppress(OSError):  # as after the data directory was deleted and made again
                self._mailbox.prepare()
            return None
        return pause if pause and (pause.until is None or time.time() < pause.until) else None

    def idleness(self) -> Idleness:
        """May wait a few seconds for a frozen desktop, and never raises."""
        return self._probe.read(self._mailbox.read_reports())

    def is_on_battery(self) -> bool:
        return take_reading(probe_battery, self._host, False).value
