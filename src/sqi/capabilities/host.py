"""The only way that probes and checks see a machine."""

import errno
import ntpath
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Mapping

SYSTEMS = ("linux", "darwin", "windows")
NOT_RUNNING = "Only a running system can tell"
_MAX_FILE_BYTES = 16 * 2**20


class Host(ABC):
    """Paths are spelled as on the machine examined. Whatever cannot be read raises OSError."""

    is_running = False  # an image has only files
    name = ""  # tells the hosts of one process apart

    def __init__(self, system: str, environ: Mapping[str, str]) -> None:
        self.system = system
        self.is_windows = system == "windows"
        self.paths = ntpath if self.is_windows else posixpath
        self._environ = {self._variable_key(name): value for name, value in environ.items()}

    @abstractmethod
    def local_path(self, path: str) -> str:
        """Where this process can open one of the host's paths."""

    @abstractmethod
    def resolve(self, path: str) -> str:
        """The path with every symbolic link followed."""

    def getenv(self, name: str) -> str | None:
        return self._environ.get(self._variable_key(name))

    def search_path(self) -> list[str]:
        text = self.getenv("PATH") or ""
        windows_style = self.is_windows and re.search(r"[;\\]|^[A-Za-z]:", text)
        return [entry.strip('"') for entry in text.split(";" if windows_style else ":") if entry]

    def join(self, folder: str, name: str) -> str:
        return str(self.paths.join(folder, name))

    def is_absolute(self, path: str) -> bool:
        return path.startswith("/") or (self.is_windows and ntpath.isabs(path))

    def home(self) -> str:
        return self.getenv("USERPROFILE" if self.is_windows else "HOME") or ""

    def stat(self, path: str) -> os.stat_result:
        return os.stat(self.local_path(path))

    def list_dir(self, path: str) -> list[str]:
        return sorted(os.listdir(self.local_path(path)))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self.stat(path).st_mode)

    def is_link(self, path: str) -> bool:
        folder, name = self.paths.split(path)
        return os.path.islink(os.path.join(self.local_path(folder), name))

    def read_text(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8-sig", "replace")

    def read_bytes(self, path: str) -> bytes:
        return self.read_start(path, _MAX_FILE_BYTES)

    def read_start(self, path: str, size_bytes: int) -> bytes:
        local_path = self.local_path(path)
        # Opening a pipe or a device could block for ever.
        if not stat.S_ISREG(os.stat(local_path).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        with open(local_path, "rb") as file:
            return file.read(size_bytes)

    def is_executable(self, path: str) -> bool:
        mode = self.stat(path).st_mode
        return stat.S_ISREG(mode) and (self.is_windows or bool(mode & 0o111))

    def can_use_device(self, path: str) -> bool:
        """Whether the device file exists and may be both read and written."""
        try:
            return os.access(self.local_path(path), os.R_OK | os.W_OK)
        except OSError:
            return False

    # Questions for the running system. A host that is only files cannot answer them.

    def usable_cpu_count(self) -> int:
        raise _not_running()

    def machine(self) -> str:
        raise _not_running()

    def free_disk_bytes(self, path: str) -> int:
        raise _not_running()

    def sysctl(self, name: str) -> bytes:
        raise _not_running()

    def windows_version(self) -> tuple[int, int, int]:
        raise _not_running()

    def windows_memory_bytes(self) -> int:
        raise _not_running()

    def registry_key_exists(self, key: str) -> bool:
        raise _not_running()

    def registry_subkeys(self, key: str) -> list[str]:
        """The names of the keys directly under a key; none if it does not exist."""
        raise _not_running()

    def registry_values(self, key: str) -> dict[str, object]:
        """A key's values by name, the default one as ""; none if it does not exist."""
        raise _not_running()

    def _variable_key(self, name: str) -> str:
        return name.upper() if self.is_windows else name


class NotRunningError(OSError):
    """Only a running system could answer, and the host is an image."""


def _not_running() -> NotRunningError:
    return NotRunningError(errno.ENOSYS, NOT_RUNNING)


def describe_error(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error) or type(error).__name__
