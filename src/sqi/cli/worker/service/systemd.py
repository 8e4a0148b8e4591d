"""The service on Linux."""

import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from sqi.cli.worker.service.places import service_places
from sqi.cli.worker.service.posix import PosixService
from sqi.cli.worker.service.steps import RUN_WORKER, Step, command_step, remove_step, write_step
from sqi.errors import InputError

assert sys.platform != "win32"

import grp  # noqa: E402

_NAME = "sqi-worker"
_UNIT = Path(f"/etc/systemd/system/{_NAME}.service")
_AUTOSTART = Path("/etc/xdg/autostart/sqi-worker-idleness.desktop")
_DRAINS = "running tasks finish first"


class SystemdService(PosixService):
    places = service_places("linux")
    log_hint = f"journalctl -u {_NAME}"

    def check(self) -> None:
        super().check()
        if not (shutil.which("systemctl") and Path("/run/systemd/system").is_dir()):
            raise InputError(
                "this machine does not run systemd; have its own init run `sqi-worker start`"
            )

    def is_installed(self) -> bool:
        return _UNIT.exists()

    def account_steps(self) -> list[Step]:
        gpu_groups = []
        for name in ("video", "render"):
            with suppress(KeyError):
                gpu_groups.append(grp.getgrnam(name).gr_name)
        # The group `render` belongs to the GPUs, so the user gets none of its own name.
        options = ["--system", "--create-home", "--no-user-group", "--shell", "/usr/sbin/nologin"]
        options += ["--groups", ",".join(gpu_groups)] if gpu_groups else []
        return [command_step("useradd", *options, self.account)]

    def starting_steps(self) -> list[Step]:
        template = files(__package__).joinpath(_UNIT.name).read_text(encoding="utf-8")
        unit = template.format(user=self.account, command=_line(self.places.start_arguments))
        entry = (
            "[Desktop Entry]\nType=Application\nName=sqi-farm idleness helper\n"
            f"Exec={_line(self.places.helper_arguments)}\nNoDisplay=true\n"
        )
        return [
            write_step(_UNIT, unit),
            # Also without --idle-after, which an admin may set from the server later.
            write_step(_AUTOSTART, entry),
            command_step("systemctl", "daemon-reload"),
            command_step("systemctl", "enable", _NAME),
            command_step("systemctl", "restart", _NAME, note=_DRAINS),
        ]

    def removing_steps(self) -> list[Step]:
        return [
            command_step("systemctl", "disable", "--now", _NAME, note=_DRAINS),
            remove_step(_AUTOSTART),
            remove_step(_UNIT),
            command_step("systemctl", "daemon-reload"),
        ]


def _line(arguments: Iterable[str]) -> str:
    """Quoted in the way that units and desktop entries share."""
    if re.search(r"""["'`$\\\x00-\x1f]""", sys.executable):
        raise InputError(
            f"a unit cannot name {sys.executable!r}; install sqi-farm in a folder such as /opt/sqi"
        )
    program = sys.executable.replace("%", "%%")
    quoted = program if re.fullmatch(r"[\w/.+-]+", program) else f'"{program}"'
    return " ".join([quoted, *RUN_WORKER, *arguments])
