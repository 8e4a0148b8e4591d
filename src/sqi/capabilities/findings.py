"""What a check found, and what it could not read."""

import errno
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from sqi.capabilities.host import Host, NotRunningError, describe_error

T = TypeVar("T")

_NOTHING_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
# Python reports both as ENOENT, though the share may be back in a minute.
_WINDOWS_SHARE_UNREACHABLE = (53, 67)  # ERROR_BAD_NETPATH, ERROR_BAD_NET_NAME
_WINDOWS_INVALID_NAME = 123


class Finding(Struct, frozen=True):
    location: str  # a path, a registry key or $NAME; never a variable's value, which may be secret
    signals: tuple[str, ...] = ()  # where to look for a version, before the path
    path: str = ""  # where it is on disk, if that is known


# The findings, and the reason to show if there are none.
SearchResult = tuple[list[Finding], str]


class ReadErrors:
    """The paths and keys that one check could not read. One that is absent is no error."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    def catch(self, read: Callable[[str], T], place: str) -> T | None:
        """`read(place)`, or None if it is absent or unreadable. The second is recorded."""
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


def is_gone(path: str, host: Host) -> bool:
    """Whether the path is seen to be absent. One that cannot be read may still be there."""
    errors = ReadErrors()
    return errors.catch(host.stat, path) is None and not errors.problems


def _means_absent(error: OSError) -> bool:
    windows_code = getattr(error, "winerror", None)
    if windows_code in _WINDOWS_SHARE_UNREACHABLE:
        return False
    return error.errno in _NOTHING_THERE or windows_code == _WINDOWS_INVALID_NAME
