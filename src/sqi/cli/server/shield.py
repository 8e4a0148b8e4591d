"""Keeps the admin token from the tasks of the server's own worker, or says that it cannot."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from sqi.connect.local import make_private_folder, user_data_dir
from sqi.errors import InputError
from sqi.server.config import ServerConfig

logger = logging.getLogger(__name__)

_HIDING = Path(__file__).with_name("hiding.py")


def shielding_command(config: ServerConfig, worker_dir: Path) -> list[str]:
    """What goes in front of the worker's command. Empty if nothing is to be hidden, or can be."""
    if not config.hide_data_dir:
        logger.info("hide_data_dir is off, so this machine's tasks may read the admin token")
        return []
    if sys.platform != "win32" and os.geteuid() == 0 and _has_task_user():
        return []
    try:
        command = _tried_command(config.data_dir.resolve(), worker_dir)
    except OSError as error:
        logger.warning(
            "tasks on this machine can read the admin token in %s, so every submitter can become "
            "an admin. It cannot be hidden: %s. Leave out --with-worker, and run `sqi-worker "
            "start` as another user",
            config.data_dir,
            error,
        )
        return []
    if sys.platform != "win32" and os.geteuid() == 0:
        logger.warning(
            "the admin token is hidden from this machine's tasks, but they run as root, who has "
            "other ways to it; set worker.run_as_user"
        )
    else:
        logger.info("%s is hidden from this machine's tasks", config.data_dir)
    if config.database:
        logger.warning(
            "this machine's tasks run as the server's user. If that user's files or name let them "
            "into PostgreSQL, they can make an admin token; run `sqi-worker start` as another user"
        )
    return command


def _has_task_user() -> bool:
    """Such a user is kept out by the permissions of the files."""
    from sqi.worker.config import load_worker_config

    try:
        return load_worker_config(None, {}).worker.run_as_user.strip() not in ("", "root")
    except InputError:
        return True  # no task will run: the worker reports this, and exits


def _tried_command(data_dir: Path, worker_dir: Path) -> list[str]:
    """Raises an OSError that says why it would not work."""
    if sys.platform != "linux":
        raise OSError("that takes Linux")
    else:  # noqa: RET506 (mypy follows only whole platform branches)
        folders = _secret_folders(data_dir)
        for needed in (Path.cwd(), Path(sys.prefix), _HIDING, Path("~").expanduser()):
            if holder := next((it for it in folders if needed.resolve().is_relative_to(it)), None):
                raise OSError(f"{holder} also holds {needed}, which tasks need")
        make_private_folder(worker_dir)
        paths = map(str, (_HIDING, worker_dir, *folders))
        command = [sys.executable, "-I", "-S", *paths, "--"]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if trial.returncode:
            cause = trial.stderr.decode(errors="replace").strip()
            raise OSError(f"this system allows no mount namespace ({cause})")
        return command


def _secret_folders(data_dir: Path) -> list[Path]:
    """The user's whole folder, since `sqi login` may put a token there at any time."""
    own = user_data_dir().resolve()
    try:
        make_private_folder(own)
    except OSError:  # a service's user may have no home, and then has no login either
        return [data_dir]
    if data_dir.is_relative_to(own):
        return [own]
    return [data_dir] if own.is_relative_to(data_dir) else [data_dir, own]
