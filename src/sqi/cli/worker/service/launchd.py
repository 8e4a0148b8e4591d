"""The service on macOS."""

import plistlib
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.parsers.expat import ExpatError

from sqi.cli.worker.service.places import service_places
from sqi.cli.worker.service.posix import PosixService
from sqi.cli.worker.service.steps import (
    RUN_WORKER,
    Step,
    command_step,
    remove_step,
    run,
    write_step,
)

assert sys.platform != "win32"

import pwd  # noqa: E402

_LABEL = "farm.sqi.worker"
_TARGET = f"system/{_LABEL}"
_PLIST = Path(f"/Library/LaunchDaemons/{_LABEL}.plist")
_FIRST_UID = 450  # under 500 an account is not shown at login
_VARIABLES = "EnvironmentVariables"
_STAFF = "20"
_DRAIN_S = 3600


class LaunchdService(PosixService):
    places = service_places("darwin")
    log_hint = str(places.data_dir / "worker.log")

    def is_installed(self) -> bool:
        return _PLIST.exists()

    def account_steps(self) -> list[Step]:
        taken = {entry.pw_uid for entry in pwd.getpwall()}
        facts = {
            "UniqueID": str(next(uid for uid in range(_FIRST_UID, 2**31) if uid not in taken)),
            "PrimaryGroupID": _STAFF,
            "UserShell": "/usr/bin/false",
            "NFSHomeDirectory": str(self.places.data_dir),
            "IsHidden": "1",
        }
        record = f"/Users/{self.account}"
        return [command_step("dscl", ".", "-create", record, *fact) for fact in facts.items()]

    def starting_steps(self) -> list[Step]:
        job = {
            "Label": _LABEL,
            "ProgramArguments": [sys.executable, *RUN_WORKER, *self.places.start_arguments],
            "UserName": self.account,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "ExitTimeOut": _DRAIN_S,
            "ProcessType": "Interactive",  # otherwise launchd throttles the tasks
            "LowPriorityIO": bool(self._settings.schedule or self._settings.idle_after),
            "SoftResourceLimits": {"NumberOfFiles": 10240},
            "StandardErrorPath": self.log_hint,
        }
        with suppress(OSError, ValueError, KeyError, ExpatError):  # the site's licence variables
            job[_VARIABLES] = plistlib.loads(_PLIST.read_bytes())[_VARIABLES]
        return [
            *([_STOP] if self.is_installed() else []),
            write_step(_PLIST, plistlib.dumps(job).decode()),
            command_step("launchctl", "bootstrap", "system", str(_PLIST)),
        ]

    def removing_steps(self) -> list[Step]:
        return [_STOP, remove_step(_PLIST)]


def _is_loaded() -> bool:
    return subprocess.run(["launchctl", "print", _TARGET], capture_output=True).returncode == 0


def _stop() -> None:
    if _is_loaded():
        run("launchctl", "bootout", _TARGET)
    # bootout may return while the job still drains, and bootstrap fails until it is gone.
    deadline = time.monotonic() + _DRAIN_S
    while _is_loaded() and time.monotonic() < deadline:
        time.sleep(0.5)


_STOP = Step(f"stop {_LABEL} (running tasks finish first)", _stop)
