"""The helper in a login session, which tells a worker that cannot see into it of the input."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from sqi.capabilities.idleness.reading import Idleness
from sqi.capabilities.idleness.x11 import Display
from sqi.capabilities.real_host import RealHost
from sqi.errors import InputError
from sqi.worker.desk.mailbox import Mailbox

_INTERVAL_S = 0.5
_MAX_FAILURES = 20  # in a row, after which the session has surely ended


def is_helper_needed() -> bool:
    """On macOS and Wayland the worker asks the system itself."""
    return sys.platform != "darwin" and not os.environ.get("WAYLAND_DISPLAY")


def report_idleness(mailbox: Mailbox) -> None:
    """Until the session ends."""
    name, read = _find_session()
    if (first := read()).seconds is None:
        raise InputError(first.detail)
    os.umask(0o022)  # the worker is another user
    mailbox.write_report(name, first.seconds)
    failure_count = 0
    try:
        while failure_count < _MAX_FAILURES:
            time.sleep(_INTERVAL_S)
            seconds = read().seconds
            failure_count = failure_count + 1 if seconds is None else 0
            if seconds is not None:
                with suppress(OSError):  # the worker may be being installed again
                    mailbox.write_report(name, seconds)
    finally:
        with suppress(OSError):
            (mailbox.reports / name).unlink()


def _find_session() -> tuple[str, Callable[[], Idleness]]:
    if sys.platform == "win32":
        from sqi.capabilities.idleness import windows

        return str(windows.own_session()), windows.read_own_session
    else:  # noqa: RET505 (mypy follows only whole platform branches)
        display = Display(RealHost())
        if not display.name:
            raise InputError("DISPLAY is not set; run this in the desktop's own session")
        return f"{os.getuid()}-{display.name.rpartition(':')[2]}", display.read
