"""Each session's own TMPDIR, so that what its programs leave there can be removed.

It is inside the worker's temporary folder, which a site may have put on a scratch disk, and where
the path is short enough for a Unix socket. Its name says which runner it belongs to.
"""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from sqi.worker.folders import remove_folder

VARIABLES = ("TMPDIR", "TEMP", "TMP")


def find_temporary_root(fallback: Path) -> Path:
    try:
        return Path(tempfile.gettempdir())
    except OSError:  # none can be written
        return fallback


def make_temporary_folder(root: Path, sessions_dir: Path) -> Path:
    # Not with tempfile, which on Windows tries name after name in a folder that it cannot write.
    name = _prefix(sessions_dir) + secrets.token_hex(4)
    try:
        (root / name).mkdir(mode=0o700)
    except OSError:  # the tasks' user may not write there
        root = sessions_dir
        (root / name).mkdir(mode=0o700)
    return root / name


def remove_runner_folders(root: Path, sessions_dir: Path) -> None:
    with suppress(OSError):
        for folder in root.glob(_prefix(sessions_dir) + "*"):
            remove_folder(folder)
    remove_folder(sessions_dir)


def _prefix(sessions_dir: Path) -> str:
    return f"sqi-{hashlib.sha256(os.fsencode(sessions_dir)).hexdigest()[:8]}-"
