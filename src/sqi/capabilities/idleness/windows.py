"""Idleness on Windows, where a process sees only its own session's input, and a service none."""

import ctypes
import os
import sys
from collections.abc import Iterator, Sequence

from sqi.capabilities.idleness.reading import START_HELPER, Idleness, Report, least_idle

assert sys.platform == "win32"

import pywintypes  # noqa: E402
import win32ts  # noqa: E402

_SERVICES_SESSION = 0


def own_session() -> int:
    return int(win32ts.ProcessIdToSessionId(os.getpid()))


def read_own_session() -> Idleness:
    if own_session() == _SERVICES_SESSION:
        return Idleness(None, "session 0 gets no input; run this on somebody's desktop")
    last_input = (ctypes.c_uint32 * 2)(8, 0)  # LASTINPUTINFO: its size, and a tick count
    if not ctypes.windll.user32.GetLastInputInfo(last_input):
        return Idleness(None, "GetLastInputInfo failed")
    # The count wraps every 49 days, and a program may send input that is dated ahead.
    idle_ms = (ctypes.windll.kernel32.GetTickCount() - last_input[1]) % 2**32
    return Idleness(0.0 if idle_ms > 2**32 - 60_000 else idle_ms / 1000, "GetLastInputInfo")


class WindowsProbe:
    def read(self, reports: Sequence[Report]) -> Idleness:
        own = own_session()
        seen = [] if own == _SERVICES_SESSION else [read_own_session()]
        reported = {report.owner: report.seconds for report in reports}
        for session, user in _sessions_in_use():
            if session == own:
                continue
            if session in reported:
                seen.append(Idleness(reported[session], f"the helper in the session of {user}"))
            else:
                problem = f"no helper reports from the session of {user}"
                seen.append(Idleness(None, f"{problem}; {START_HELPER}"))
        return least_idle(seen)

    def close(self) -> None:
        pass


def _sessions_in_use() -> Iterator[tuple[int, str]]:
    server = win32ts.WTS_CURRENT_SERVER_HANDLE
    # Active means that a user is logged on and connected, at the console or remotely.
    listed = win32ts.WTSEnumerateSessions(server)
    active = [entry["SessionId"] for entry in listed if entry["State"] == win32ts.WTSActive]
    # A list without even our own session, as Wine's, does not show that nobody is there.
    for session in active if listed else [win32ts.WTSGetActiveConsoleSessionId()]:
        try:
            user = win32ts.WTSQuerySessionInformation(server, session, win32ts.WTSUserName)
        except pywintypes.error:  # it takes a right that the service's account may lack
            user = ""
        yield session, user or "a user"
