"""A machine's disk, mounted in a folder. No path leads out of that folder."""

import errno
import ntpath
import os
import re
from collections.abc import Mapping
from pathlib import Path

from sqi.capabilities.host import Host

_MAX_LINKS = 40  # as in Linux


class ImageHost(Host):
    """For Windows the folder is drive C:, and names match without regard to case."""

    def __init__(self, root: Path, system: str, environ: Mapping[str, str]) -> None:
        super().__init__(system, environ)
        self.name = self._root = os.path.realpath(root)

    def local_path(self, path: str) -> str:
        return os.path.join(self._root, *self._walk(path))

    def resolve(self, path: str) -> str:
        names = self._walk(path)
        return "C:\\" + "\\".join(names) if self.is_windows else "/" + "/".join(names)

    def usable_cpu_count(self) -> int:
        status = self.read_text("/proc/self/status")
        found = re.search(r"^Cpus_allowed_list:\s*([0-9,-]+)\s*$", status, re.MULTILINE)
        if found is None:
            raise OSError(errno.EINVAL, "/proc/self/status has no Cpus_allowed_list line")
        spans = re.findall(r"([0-9]+)(?:-([0-9]+))?", found[1])
        return sum(int(last or first) - int(first) + 1 for first, last in spans)

    def _walk(self, path: str) -> list[str]:
        """The names from the root to a file, following links as if the root were `/`."""
        reached: list[str] = []
        ahead = self._split(path)
        links = 0
        while ahead:
            name = ahead.pop(0)
            if name == "..":
                del reached[-1:]
                continue
            folder = os.path.join(self._root, *reached)
            name = self._stored_name(folder, name)
            if not os.path.islink(link := os.path.join(folder, name)):
                reached.append(name)
                continue
            links += 1
            if links > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink(link)
            if self.is_absolute(target):
                reached.clear()
            ahead[:0] = self._split(target)
        return reached

    def _split(self, path: str) -> list[str]:
        if self.is_windows:
            drive, path = ntpath.splitdrive(path)
            if drive.upper() not in ("", "C:"):
                raise FileNotFoundError(errno.ENOENT, "The image is drive C: only")
            path = path.replace("\\", "/")
        return [name for name in path.split("/") if name not in ("", ".")]

    def _stored_name(self, folder: str, name: str) -> str:
        if not self.is_windows or os.path.lexists(os.path.join(folder, name)):
            return name
        same = (other for other in sorted(os.listdir(folder)) if other.lower() == name.lower())
        return next(same, name)
