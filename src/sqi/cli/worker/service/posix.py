"""The service's account and data directory on Linux and macOS."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqi.cli.worker.service.places import Places
from sqi.cli.worker.service.steps import Step
from sqi.errors import InputError
from sqi.worker.config import WorkerSection
from sqi.worker.execution.task_user import TaskUser

assert sys.platform != "win32"

import pwd  # noqa: E402

_DEFAULT_USER = "render"


class PosixService(ABC):
    places: Places

    def __init__(self, user: str | None, settings: WorkerSection | None) -> None:
        self._settings = settings or WorkerSection()
        owner = self._data_dir_owner()
        if self._settings.run_as_user:
            if user:
                raise InputError(
                    f"--user: worker.run_as_user in {self.places.config_file} already says who "
                    "runs the tasks; leave one of them out"
                )
            user = "root"  # only root can become that user
        # Tasks never run as root unless that is asked for, each time.
        self.account = user or (owner if owner not in (None, "root") else None) or _DEFAULT_USER
        if not re.fullmatch(r"\w[\w.@-]*", self.account):
            raise InputError(f"--user: {self.account!r} is no user's name; give one such as render")
        if settings and owner not in (None, self.account):
            raise InputError(
                f"{self.places.data_dir} belongs to {owner}, not to {self.account}; keep that "
                f"user with --user {owner}, or first run `sqi-worker uninstall --purge`"
            )

    @abstractmethod
    def account_steps(self) -> list[Step]:
        """For an account that does not exist yet."""

    def check(self) -> None:
        if os.geteuid() != 0:
            raise InputError("only root can change services; run this again with sudo")

    @contextmanager
    def as_account(self) -> Iterator[None]:
        user, gid, group_ids = self._user(), os.getegid(), os.getgroups()
        os.setgroups([])
        os.setegid(user.gid)
        os.seteuid(user.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(gid)
            os.setgroups(group_ids)

    def preparing_steps(self) -> list[Step]:
        try:
            pwd.getpwnam(self.account)
            steps = []
        except KeyError:
            if self.account != _DEFAULT_USER:
                raise InputError(
                    f"--user: this machine has no user {self.account!r}; create it, or name another"
                ) from None
            steps = self.account_steps()
        return [
            *steps,
            Step(f"check that {self.account} can run {sys.executable}", self._check_python),
            Step(f"make {self.places.data_dir} for {self.account}", self._make_data_dir),
        ]

    def _user(self) -> TaskUser:
        entry = pwd.getpwnam(self.account)
        group_ids = os.getgrouplist(self.account, entry.pw_gid)
        return TaskUser(self.account, entry.pw_uid, entry.pw_gid, group_ids)

    def _check_python(self) -> None:
        if not self._user().can_run(sys.executable, "-I", "-c", "import sqi.worker"):
            raise InputError(
                f"{self.account} cannot run sqi-farm with {sys.executable}; install both where "
                "every user can read them, as with `/usr/bin/python3 -m venv /opt/sqi`"
            )

    def _make_data_dir(self) -> None:
        user, data_dir = self._user(), self.places.data_dir
        data_dir.mkdir(parents=True, exist_ok=True)
        os.chown(data_dir, user.uid, user.gid)
        data_dir.chmod(0o711)  # so that anybody can reach the pause file

    def _data_dir_owner(self) -> str | None:
        with suppress(OSError, KeyError):
            return self.places.data_dir.owner()
        return None
