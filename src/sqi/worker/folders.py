"""Removing a folder in which tasks have worked."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


def remove_folder(folder: Path) -> None:
    """As far as possible, read-only parts included. Links are removed and never followed."""
    with suppress(OSError):  # a task may have put a file or a link in its place
        folder.unlink()
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
        # Root needs no permissions, and could be led to change those of another file.
        if os.path.lexists(folder) and (sys.platform == "win32" or os.geteuid() != 0):
            _unprotect(folder)
            shutil.rmtree(folder, ignore_errors=True)


def _unprotect(path: Path) -> None:
    with suppress(OSError):
        junction_tag: int = getattr(path.lstat(), "st_reparse_tag", 0)  # only on Windows
        if path.is_symlink() or junction_tag:
            return
        if path.is_dir():
            path.chmod(0o700)
            for child in path.iterdir():
                _unprotect(child)
        elif sys.platform == "win32":
            path.chmod(0o600)
