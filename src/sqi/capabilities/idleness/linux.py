"""Idleness on Linux: logind says whose desktops there are, and each is asked in its own way."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from sqi.capabilities.host import Host
from sqi.capabilities.idleness.logind import Logind, Session
from sqi.capabilities.idleness.reading import START_HELPER, Idleness, Report, least_idle
from sqi.capabilities.idleness.x11 import SOCKETS, Display
from sqi.capabilities.probes.reading import list_or_empty

assert sys.platform == "linux"

_HELPER = "the helper in the X11 session"
_NO_SOURCE = "there is no X display and logind does not answer; set DISPLAY for the worker"


class LinuxProbe:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._display = Display(host)
        self._logind = Logind()

    def read(self, reports: Sequence[Report]) -> Idleness:
        own = self._display.read() if self._display.name else Idleness(None, _NO_SOURCE)
        seen = [Idleness(report.seconds, _HELPER) for report in reports]
        if own.seconds is not None:
            seen.append(own)
        sessions = self._logind.sessions()
        if sessions is None:
            return least_idle(seen or [own])
        for session in sessions:
            is_ours = session.uid == os.getuid() or session.display == self._display.name
            if session.kind != "x11" and not self._has_started_x(session):
                seen.append(_read_hint(session))
            elif any(report.owner == session.uid for report in reports):
                continue
            elif is_ours and self._display.name:
                seen.append(own)
            else:
                problem = f"no helper reports from the X11 session of {session.user}"
                seen.append(Idleness(None, f"{problem}; {START_HELPER}"))
        return least_idle(seen)

    def close(self) -> None:
        self._display.close()
        self._logind.close()

    def _has_started_x(self, session: Session) -> bool:
        """After `startx` logind still sees a console, at which nobody ever types."""
        for name in list_or_empty(self._host, SOCKETS) if session.kind == "tty" else ():
            with suppress(OSError):
                if self._host.stat(f"{SOCKETS}/{name}").st_uid == session.uid:
                    return True
        return False


def _read_hint(session: Session) -> Idleness:
    place = "console" if session.kind == "tty" else "Wayland desktop"
    if not session.hint_changed_at_s:
        return Idleness(
            None,
            f"the {place} of {session.user} has never told logind that it is idle; "
            "turn on screen blanking in GNOME, or elsewhere run `swayidle idlehint 60`",
        )
    since_s = max(0.0, time.monotonic() - session.hint_changed_at_s)
    counts = session.is_idle or session.kind == "tty"
    return Idleness(since_s if counts else 0.0, f"logind, for the {place} of {session.user}")
