"""Working below one folder without following any link, which could lead out of it.

On POSIX each step is taken from a descriptor, so a link that appears meanwhile is refused too.
"""

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sqi.model.files.paths import Parts

_NO_FOLLOW = (
    getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
)
# Windows reads these as a drive, a stream, a device or another name.
_BAD_ON_WINDOWS = re.compile(
    r'[<>:"\\|?*\0-\x1f]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)', re.I
)


class Folder:
    def __init__(self, root: Path, owner: tuple[int, int] | None = None) -> None:
        """`owner` is a user and a group. It gets what is made, and only its files are read."""
        self.root = root
        self._owner = owner

    def status(self, parts: Parts) -> os.stat_result | None:
        try:
            with self._place(parts) as (folder, name):
                return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def open(self, parts: Parts) -> BinaryIO:
        with self._place(parts) as (folder, name):
            return self._open(folder, name, os.O_RDONLY, "rb")

    def create(self, parts: Parts, mode: int, *, keep: bool = False) -> BinaryIO:
        """A new file, or with `keep` the one that is there."""
        with self._place(parts, make=True) as (folder, name):
            if not keep:
                _remove(folder, name)
            flags = os.O_RDWR | os.O_CREAT | (0 if keep else os.O_EXCL)
            # Windows cannot remove a file that is read-only.
            return self._open(folder, name, flags, "r+b", 0o666 if os.name == "nt" else mode)

    def make_folder(self, parts: Parts) -> None:
        with self._place((*parts, "any"), make=True):
            pass

    def remove(self, parts: Parts) -> None:
        with suppress(FileNotFoundError), self._place(parts) as (folder, name):
            _remove(folder, name)

    def rename(self, parts: Parts, new_parts: Parts) -> None:
        with self._place(parts) as (folder, name), self._place(new_parts) as (other, new_name):
            os.replace(name, new_name, src_dir_fd=folder, dst_dir_fd=other)

    def link_from(self, source: "Folder", parts: Parts) -> None:
        """A hard link to the file that has this place in another folder."""
        with source._place(parts) as (other, old), self._place(parts, make=True) as (folder, name):
            _remove(folder, name)
            if sys.platform == "win32":
                os.link(old, name)
            else:
                os.link(old, name, src_dir_fd=other, dst_dir_fd=folder, follow_symlinks=False)

    def point_to(self, parts: Parts, target: str) -> None:
        with self._place(parts, make=True) as (folder, name):
            _remove(folder, name)
            try:
                os.symlink(target, name, dir_fd=folder)
            except OSError:
                if sys.platform != "win32":
                    raise
                shutil.copyfile(target, name)  # Windows lets few users make links

    def walk(self) -> Iterator[tuple[Parts, os.stat_result]]:
        """All but the folders."""
        if sys.platform == "win32":
            yield from _walk_by_path(self.root, ())
            return
        for path, folders, names, descriptor in os.fwalk(self.root):
            parts = Path(path).relative_to(self.root).parts
            for name in (*folders, *names):
                with suppress(FileNotFoundError):
                    status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    if not stat.S_ISDIR(status.st_mode):
                        yield (*parts, name), status

    def _open(self, folder: int | None, name: str, flags: int, how: str, mode: int = 0) -> BinaryIO:
        if sys.platform == "win32" and os.path.lexists(name) and _is_link(os.lstat(name)):
            raise _link_error(name)
        descriptor = os.open(name, flags | _NO_FOLLOW, mode, dir_fd=folder)
        try:
            if flags & os.O_EXCL:
                self._hand_over(descriptor)
            else:
                status = os.fstat(descriptor)
                is_foreign = self._owner and status.st_uid != self._owner[0]
                if is_foreign or not stat.S_ISREG(status.st_mode):
                    raise OSError(errno.EPERM, "it is no plain file of the right user")
        except BaseException:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb") if how == "rb" else os.fdopen(descriptor, "r+b")

    def _hand_over(self, descriptor: int) -> None:
        if self._owner and sys.platform != "win32":
            os.fchown(descriptor, *self._owner)

    @contextmanager
    def _place(self, parts: Parts, *, make: bool = False) -> Iterator[tuple[int | None, str]]:
        """A descriptor of its folder and its name there, or on Windows its path."""
        for name in parts:
            is_bad = sys.platform == "win32" and _BAD_ON_WINDOWS.search(name)
            if is_bad or name in ("", ".", "..") or "/" in name or "\0" in name:
                raise OSError(errno.EINVAL, f"this system does not take the name {name!r}")
        if sys.platform == "win32":
            path = self.root
            for name in parts[:-1]:
                path /= name
                if make:
                    path.mkdir(exist_ok=True)
                if _is_link(path.lstat()):
                    raise _link_error(name)
            yield None, str(path / parts[-1])
            return
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in parts[:-1]:
                above, folder = folder, self._step(folder, name, make)
                os.close(above)
            yield folder, parts[-1]
        finally:
            os.close(folder)

    def _step(self, folder: int, name: str, make: bool) -> int:
        flags = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | _NO_FOLLOW
        try:
            return os.open(name, flags, dir_fd=folder)
        except FileNotFoundError:
            if not make:
                raise
        except OSError:
            if _is_link(os.stat(name, dir_fd=folder, follow_symlinks=False)):
                raise _link_error(name) from None
            raise
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
        made = os.open(name, flags, dir_fd=folder)
        self._hand_over(made)
        return made


def _is_link(status: os.stat_result) -> bool:
    # Of Windows' reparse points, only those that stand for another name. OneDrive's do not.
    return stat.S_ISLNK(status.st_mode) or bool(getattr(status, "st_reparse_tag", 0) & 1 << 29)


def _link_error(name: str) -> OSError:
    return OSError(errno.ELOOP, f"{name} is a link, which could lead anywhere")


def _remove(folder: int | None, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _walk_by_path(path: Path, parts: Parts) -> Iterator[tuple[Parts, os.stat_result]]:
    for name in os.listdir(path):
        with suppress(FileNotFoundError):
            status = (path / name).lstat()
            if stat.S_ISDIR(status.st_mode) and not _is_link(status):
                yield from _walk_by_path(path / name, (*parts, name))
            else:
                yield (*parts, name), status
