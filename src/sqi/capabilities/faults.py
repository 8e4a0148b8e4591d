"""Telling what is not there from what could not be read."""

import errno
from collections.abc import Callable
from typing import TypeVar

from sqi.capabilities.host import NotRunningError, describe_error

T = TypeVar("T")

_NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
# Python reports both as ENOENT, though the share may be back in a minute.
_WINDOWS_SHARE_UNREACHABLE = (53, 67)  # ERROR_BAD_NETPATH, ERROR_BAD_NET_NAME
_WINDOWS_INVALID_NAME = 123


class Faults:
    """The places that one check could not read."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def attempt(self, read: Callable[[str], T], place: str) -> T | None:
        """What `read` gives, or None when nothing is there or, as noted, it cannot be read."""
        try:
            return read(place)
        except NotRunningError:
            raise
        except OSError as error:
            if not _means_absent(error):
                self.problems.append(f"cannot read {place}: {describe_error(error)}")
            return None

    def summary(self) -> str:
        first, *others = dict.fromkeys(self.problems)
        return f"{first} (and {len(others)} more)" if others else first


def _means_absent(error: OSError) -> bool:
    windows_code = getattr(error, "winerror", None)
    if windows_code in _WINDOWS_SHARE_UNREACHABLE:
        return False
    return error.errno in _NOTHING_THERE or windows_code == _WINDOWS_INVALID_NAME
