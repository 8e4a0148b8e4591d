"""Logging a lasting fault without flooding a log that may sit on the very disk that is full."""

import logging
import time

_REPEAT_AFTER_S = 60.0


class ThrottledLog:
    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._logged_at_s: dict[tuple[str, type], float] = {}

    def error(self, text: str, bug: Exception | None = None) -> None:
        """Log an error, unless the same one was logged within the last minute."""
        key, now_s = (text, type(bug)), time.monotonic()
        recent = {
            it: at_s for it, at_s in self._logged_at_s.items() if now_s - at_s < _REPEAT_AFTER_S
        }
        if key not in recent:
            # Replaced rather than changed, because several threads log.
            self._logged_at_s = recent | {key: now_s}
            self._logger.error("%s", text, exc_info=bug)
