"""The machine as somebody's desk: whether they use it, and whether they have paused it."""

from pathlib import Path
from typing import NamedTuple


class Pause(NamedTuple):
    until: float | None
    """In seconds since the epoch. None lasts until `sqi-worker resume`."""
    lets_finish: bool


class Idleness(NamedTuple):
    seconds: float | None
    """None if nothing can tell."""
    detail: str
    """What told it, or why nothing can and the fix. It holds no number that changes."""


class Desk:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir

    def pause(self) -> Pause | None:
        return None

    def idleness(self) -> Idleness:
        return Idleness(None, "no probe for this system")

    def is_on_battery(self) -> bool:
        return False


def lower_priority(pid: int) -> None:
    """Give a runner, and the tasks that it starts from now on, low CPU and I/O priority."""
