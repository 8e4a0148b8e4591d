"""A leaner logger for openjd-sessions, which makes a dozen records for each task."""

import logging
from collections.abc import Callable
from typing import Any

_NAME = "openjd.sessions"


class LibraryLogger(logging.Logger):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        # Asked with an INFO message's kind of content, before any record is made.
        self.is_wanted: Callable[[Any], bool] = lambda _content: True

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        content = (kwargs.get("extra") or {}).get("openjd_log_content")
        if level != logging.INFO or self.is_wanted(content):
            super().log(level, msg, *args, **kwargs)

    def findCaller(  # noqa: N802
        self, stack_info: bool = False, stacklevel: int = 1
    ) -> tuple[str, int, str, str | None]:
        return "", 0, "", None  # no task's log shows it


def provide_library_logger() -> None:
    """Must run before the library is imported."""
    usual = logging.getLoggerClass()
    logging.setLoggerClass(LibraryLogger)
    logging.getLogger(_NAME)
    logging.setLoggerClass(usual)
