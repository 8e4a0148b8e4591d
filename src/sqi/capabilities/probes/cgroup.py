"""Limits that Linux control groups put on this process."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import Reading, read_or_empty

_USUAL_MOUNT = "/sys/fs/cgroup"
_UNIFIED = ""  # how /proc/self/cgroup names the controllers of version 2
_INHERITED_LIMIT = re.compile(r"^hierarchical_memory_limit ([0-9]+)$", re.MULTILINE)


class _Mount(NamedTuple):
    root: str  # the group that appears at the mount point
    point: str


def cpu_limits(host: Host) -> Iterator[Reading[int]]:
    """Each quota from this process's group up, in whole CPUs and at least 1."""
    for folder, unified in group_folders(host, "cpu"):
        source = posixpath.join(folder, "cpu.max" if unified else "cpu.cfs_quota_us")
        numbers = _read_numbers(host, source)
        if not unified:
            numbers += _read_numbers(host, posixpath.join(folder, "cpu.cfs_period_us"))
        if len(numbers) == 2:
            yield Reading(max(1, numbers[0] // numbers[1]), source)


def memory_limits_mb(host: Host) -> list[Reading[int]]:
    """Each cap from this process's group up. Version 1 writes "none" as a huge number."""
    readings: list[Reading[int]] = []
    for folder, unified in group_folders(host, "memory"):
        source = posixpath.join(folder, "memory.max" if unified else "memory.limit_in_bytes")
        limits = [(limit_bytes, source) for limit_bytes in _read_numbers(host, source)]
        if not unified:
            # This one counts the ancestors that a container cannot see.
            source = posixpath.join(folder, "memory.stat")
            inherited = _INHERITED_LIMIT.findall(read_or_empty(host, source))
            limits += [(int(limit_bytes), source) for limit_bytes in inherited]
        readings += (Reading(max(1, size // 2**20), path) for size, path in limits if size < 2**62)
    # Of equal limits, the file that sets one explains more than the file that repeats it.
    return sorted(readings, key=lambda reading: reading.source.endswith("memory.stat"))


def group_folders(host: Host, controller: str, pid: str = "self") -> Iterator[tuple[str, bool]]:
    """The folders of the process's group and its visible ancestors, and whether they are v2."""
    groups = {}
    for line in read_or_empty(host, f"/proc/{pid}/cgroup").splitlines():
        if len(fields := line.split(":", 2)) == 3:
            groups.update(dict.fromkeys(fields[1].split(","), fields[2]))
    # A hybrid host has both versions, and each controller belongs to one of them.
    hierarchy = controller if controller in groups else _UNIFIED
    group = PurePosixPath(groups.get(hierarchy, "/"))
    for mount in _mounts(host, hierarchy):
        inside = group.is_relative_to(mount.root) and ".." not in group.parts
        below = group.relative_to(mount.root) if inside else PurePosixPath()
        for ancestor in (below, *below.parents):
            yield str(mount.point / ancestor), hierarchy == _UNIFIED


def _mounts(host: Host, hierarchy: str) -> list[_Mount]:
    mounts = []
    for line in read_or_empty(host, "/proc/self/mountinfo").splitlines():
        before, _, after = line.partition(" - ")
        where, what = before.split(), after.split()
        if len(where) < 5 or len(what) < 3:
            continue
        is_version_1 = what[0] == "cgroup" and hierarchy in what[2].split(",")
        if is_version_1 or (what[0] == "cgroup2" and hierarchy == _UNIFIED):
            mounts.append(_Mount(_unescape(where[3]), _unescape(where[4])))
    return mounts or [_Mount("/", posixpath.join(_USUAL_MOUNT, hierarchy))]


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _read_numbers(host: Host, path: str) -> list[int]:
    """The positive numbers in a file, which leaves out `max` and -1."""
    words = read_or_empty(host, path).split()
    return [int(word) for word in words if word.isdecimal() and int(word)]
