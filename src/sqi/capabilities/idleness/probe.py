"""This system's idleness probe, loaded when it is first asked."""

import sys
from collections.abc import Sequence
from typing import Protocol

from sqi.capabilities.host import Host, describe_error
from sqi.capabilities.idleness.reading import Idleness, Report


class _SystemProbe(Protocol):
    def read(self, reports: Sequence[Report]) -> Idleness: ...

    def close(self) -> None: ...


class IdlenessProbe:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._probe: _SystemProbe | None = None

    def read(self, reports: Sequence[Report]) -> Idleness:
        """Whatever goes wrong in a probe, the machine is only not known to be idle."""
        try:
            self._probe = self._probe or _load(self._host)
            return self._probe.read(reports)
        except Exception as error:
            return Idleness(None, f"the idleness probe failed: {describe_error(error)}")

    def close(self) -> None:
        if self._probe:
            self._probe.close()


def _load(host: Host) -> _SystemProbe:
    if host.system == "darwin":
        from sqi.capabilities.idleness.macos import MacProbe

        return MacProbe(host)
    if sys.platform == "win32":
        from sqi.capabilities.idleness.windows import WindowsProbe

        return WindowsProbe()
    if sys.platform == "linux":
        from sqi.capabilities.idleness.linux import LinuxProbe

        return LinuxProbe(host)
    raise OSError(f"there is none for {host.system}; use worker.schedule")
