"""`worker.run_as_user`: who the tasks' user is, and where that user may work.

A runner starts as root and switches to the user permanently before it reads its first task. So
root never opens a file in a folder that the user can change, and only removes such folders.
"""

import hashlib
import logging
import os
import stat
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sqi.errors import InputError

logger = logging.getLogger(__name__)

_SETTING = "worker.run_as_user"


@dataclass(frozen=True)
class TaskUser:
    name: str
    uid: int
    gid: int
    group_ids: list[int]

    def can_run(self, *command: str | Path) -> bool:
        try:
            run = subprocess.run(
                command,
                user=self.uid,
                group=self.gid,
                extra_groups=self.group_ids,
                env={},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        except OSError:
            return False
        return run.returncode == 0

    def may(self, test_flag: str, path: Path) -> bool:
        """Asked as the user, so that access lists count too."""
        return self.can_run("/bin/sh", "-c", 'test "$@"', "sh", test_flag, path)


def find_task_user(name: str) -> TaskUser | None:
    """None if tasks run as the worker's own user."""
    if sys.platform == "win32":
        if name:
            raise InputError(
                f"{_SETTING} does not work on Windows; remove it, and start the worker as {name!r}"
            )
        return None
    else:  # noqa: RET505 (mypy follows only whole platform branches)
        import pwd

        try:
            entry = pwd.getpwnam(name) if name else None
        except (KeyError, ValueError):
            raise InputError(
                f"{_SETTING}: this machine has no user {name!r}; create it, or name another"
            ) from None
        if entry is None or entry.pw_uid == os.geteuid():
            if os.geteuid() == 0:
                logger.warning(
                    "tasks will run as root, so whoever can submit a job controls this machine; "
                    "set %s, or start the worker as another user",
                    _SETTING,
                )
            return None
        group_ids = os.getgrouplist(name, entry.pw_gid)
        user = TaskUser(name, entry.pw_uid, entry.pw_gid, group_ids)
        if os.geteuid() != 0 or not user.can_run("/bin/sh", "-c", ":"):
            raise InputError(
                f"{_SETTING}: this process may not become {name!r}; "
                "start the worker as root, or remove the setting"
            )
        if not user.can_run(sys.executable, "-I", "-c", ""):
            logger.warning(
                "%s cannot execute the worker's Python, %s. Tasks that run `python`, as presets "
                "do, need another on the PATH; or install sqi-farm where that user can read it",
                name,
                sys.executable,
            )
        return user


def prepare_work_dir(data_dir: Path, user: TaskUser | None) -> Path:
    """The folder for sessions: one that the user can pass through, but neither list nor change."""
    if user is None:
        return data_dir
    _refuse_if_changeable(data_dir, user, "choose another with --data-dir")
    data_dir.chmod(0o711)
    if user.may("-x", data_dir):
        return data_dir
    # The same name at each start, so that what a crash left is found.
    digest = hashlib.sha256(os.fsencode(data_dir)).hexdigest()[:16]
    work_dir = Path(tempfile.gettempdir()).resolve() / f"sqi-worker-{digest}"
    make_work_dir(work_dir)
    advice = f"choose a --data-dir that {user.name} can reach, such as /var/lib/sqi/worker"
    _refuse_if_changeable(work_dir, user, advice)
    if not user.may("-x", work_dir):
        raise InputError(f"{_SETTING}: {user.name} cannot reach {data_dir} or {work_dir}; {advice}")
    logger.info("%s cannot reach %s, so sessions go in %s", user.name, data_dir, work_dir)
    return work_dir


def make_work_dir(folder: Path) -> None:
    """Never takes over a folder or link that somebody else put there."""
    folder.mkdir(mode=0o711, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != 0:
        raise PermissionError(f"{folder} is not a folder of root's; remove it")
    folder.chmod(0o711)


def _refuse_if_changeable(folder: Path, user: TaskUser, advice: str) -> None:
    for each in (folder, *folder.parents):
        status = each.stat()
        is_guarded = each != folder and status.st_mode & stat.S_ISVTX  # as /tmp is
        if status.st_uid == user.uid or (not is_guarded and user.may("-w", each)):
            raise InputError(
                f"{_SETTING}: {user.name} can change {each}, and so the worker's own files; "
                f"let only root write to it, or {advice}"
            )
