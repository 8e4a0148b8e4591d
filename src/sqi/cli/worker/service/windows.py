"""The service on Windows."""

import ctypes
import hashlib
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import click

from sqi.cli.worker.service.places import service_places
from sqi.cli.worker.service.steps import RUN_WORKER, Step
from sqi.errors import InputError
from sqi.worker.config import WorkerSection
from sqi.worker.desk.mailbox import Mailbox

assert sys.platform == "win32"

import winreg  # noqa: E402

import pywintypes  # noqa: E402
import win32security as security  # noqa: E402
import win32service as services  # noqa: E402

NAME = "sqiworker"
_TITLE = "sqi-farm worker"
_OWN_ACCOUNT = rf"NT SERVICE\{NAME}"  # Windows makes it, with no password and few rights
_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_RUN_VALUE = "sqi-farm idleness helper"
_NO_SUCH_SERVICE = 1060
_TRUSTED_OWNERS = ("S-1-5-32-544", "S-1-5-18")  # Administrators and SYSTEM
_CHANGE_TIMEOUT_S = 60
# Rights in SDDL. Reading and writing leaves out deleting.
_READ, _READ_WRITE, _MODIFY = "0x1200a9", "0x12019f", "0x1301bf"


class WindowsService:
    places = service_places("windows")
    log_hint = str(places.data_dir / "worker.log")

    def __init__(self, user: str | None, settings: WorkerSection | None) -> None:
        if settings and settings.run_as_user:
            raise InputError("worker.run_as_user does not work on Windows; use --user instead")
        self._is_account_new = user is not None
        if user and not {"\\", "@"} & set(user):
            user = f".\\{user}"
        self.account = user or self._present_account() or _OWN_ACCOUNT

    def check(self) -> None:
        if not ctypes.windll.shell32.IsUserAnAdmin():
            raise InputError(
                "only an administrator can change services; use `Run as administrator`"
            )
        # Any user may make a folder in ProgramData, and could fill it with their own settings.
        folder = self.places.config_file.parent
        if folder.exists() and _owner(folder) not in (*_TRUSTED_OWNERS, _own_sid()):
            raise InputError(f"{folder} was not made by an administrator; remove it")

    def is_installed(self) -> bool:
        return self._present_account() is not None

    def as_account(self) -> AbstractContextManager[object]:
        return nullcontext()  # it takes an administrator's right to make a link to a file

    def preparing_steps(self) -> list[Step]:
        return [_step(f"make {self.places.data_dir} for {self.account}", self._make_folders)]

    def starting_steps(self) -> list[Step]:
        return [
            *([_STOP] if self.is_installed() else []),
            _step(f"register the service {NAME}", self._register),
            _step("start the idleness helper at each login", self._register_helper),
            _step("start the service", _start),
        ]

    def removing_steps(self) -> list[Step]:
        return [_STOP, _step(f"remove the service {NAME} and the idleness helper", _unregister)]

    def _present_account(self) -> str | None:
        try:
            with _opened(services.SERVICE_QUERY_CONFIG) as service:
                return str(services.QueryServiceConfig(service)[7])
        except pywintypes.error as error:
            if error.winerror == _NO_SUCH_SERVICE:
                return None
            raise InputError(f"cannot look at the service {NAME}: {error.strerror}") from None

    def _sid(self) -> str:
        if self.account.lower() == _OWN_ACCOUNT.lower():
            # It cannot be looked up before the service exists, but follows from the name.
            digest = hashlib.sha1(NAME.upper().encode("utf-16-le")).digest()
            return "-".join(map(str, ("S-1-5-80", *struct.unpack("<5I", digest))))
        try:
            sid = security.LookupAccountName(None, self.account.removeprefix(".\\"))[0]
        except pywintypes.error:
            raise InputError(
                f"--user: Windows knows no account {self.account}; create it, or name another"
            ) from None
        return str(security.ConvertSidToStringSid(sid))

    def _make_folders(self) -> None:
        mailbox, service = Mailbox(self.places.data_dir), f"(A;OICI;{_MODIFY};;;{self._sid()})"
        _protect(self.places.config_file.parent, f"(A;OICI;{_READ};;;AU)")
        _protect(self.places.data_dir, service)
        # IU is whoever is logged on at a desktop, which a task is not.
        _protect(mailbox.folder, f"{service}(A;;{_READ};;;IU)(A;OIIO;{_READ_WRITE};;;IU)")
        _protect(mailbox.reports, f"{service}(A;;0x1200ab;;;IU)(A;OIIO;{_MODIFY};;;IU)")

    def _register(self) -> None:
        host = [sys.executable, "-I", "-m", f"{__package__}.windows_host", *map(str, self.places)]
        command = subprocess.list2cmdline(host)
        kind = (services.SERVICE_WIN32_OWN_PROCESS, services.SERVICE_AUTO_START)
        common = (*kind, services.SERVICE_ERROR_NORMAL, command, None, 0, None)
        password = self._prepare_logon() if self._is_account_new else None
        if self.is_installed():
            account = self.account if self._is_account_new else None
            with _opened() as service:
                services.ChangeServiceConfig(service, *common, account, password, _TITLE)
        else:
            with _manager(services.SC_MANAGER_ALL_ACCESS) as manager:
                names = (NAME, _TITLE, services.SERVICE_ALL_ACCESS)
                made = services.CreateService(manager, *names, *common, self.account, password)
                services.CloseServiceHandle(made)
        restart = [(services.SC_ACTION_RESTART, 30_000)]
        actions = {"ResetPeriod": 86_400, "RebootMsg": "", "Command": "", "Actions": restart}
        with _opened() as service:
            services.ChangeServiceConfig2(service, services.SERVICE_CONFIG_FAILURE_ACTIONS, actions)

    def _prepare_logon(self) -> str | None:
        if self.account.upper().startswith("NT "):  # the system's own accounts
            return None
        access = security.POLICY_CREATE_ACCOUNT | security.POLICY_LOOKUP_NAMES
        policy, sid = security.LsaOpenPolicy(None, access), security.ConvertStringSidToSid
        security.LsaAddAccountRights(policy, sid(self._sid()), ["SeServiceLogonRight"])
        if self.account.endswith("$"):  # a managed service account
            return None
        return str(click.prompt(f"Password of {self.account}", hide_input=True))

    def _register_helper(self) -> None:
        windowless = str(Path(sys.executable).with_name("pythonw.exe"))
        command = subprocess.list2cmdline([windowless, *RUN_WORKER, *self.places.helper_arguments])
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _RUN_KEY) as key:
            winreg.SetValueEx(key, _RUN_VALUE, 0, winreg.REG_SZ, command)


def _step(text: str, take: Callable[[], None]) -> Step:
    def with_usual_errors() -> None:
        try:
            take()
        except pywintypes.error as error:
            raise OSError(0, error.strerror.rstrip(".")) from None

    return Step(text, with_usual_errors)


@contextmanager
def _opened(access: int = services.SERVICE_ALL_ACCESS) -> Iterator[Any]:
    with _manager() as manager, _closed_after(services.OpenService(manager, NAME, access)) as found:
        yield found


def _manager(access: int = services.SC_MANAGER_CONNECT) -> AbstractContextManager[Any]:
    return _closed_after(services.OpenSCManager(None, None, access))


@contextmanager
def _closed_after(handle: Any) -> Iterator[Any]:
    try:
        yield handle
    finally:
        services.CloseServiceHandle(handle)


def _own_sid() -> str:
    token = security.OpenProcessToken(-1, security.TOKEN_QUERY)  # of this process
    sid = security.GetTokenInformation(token, security.TokenUser)[0]
    return str(security.ConvertSidToStringSid(sid))


def _owner(folder: Path) -> str:
    with suppress(pywintypes.error):
        found = security.GetFileSecurity(str(folder), security.OWNER_SECURITY_INFORMATION)
        return str(security.ConvertSidToStringSid(found.GetSecurityDescriptorOwner()))
    return ""


def _protect(folder: Path, entries: str) -> None:
    """Make a folder that only administrators, the system and these entries give access to."""
    folder.mkdir(exist_ok=True)
    if getattr(folder.lstat(), "st_reparse_tag", 0):
        raise OSError(f"{folder} is a link")
    text = f"D:P(A;OICI;FA;;;BA)(A;OICI;FA;;;SY){entries}"
    wanted = security.ConvertStringSecurityDescriptorToSecurityDescriptor(text, 1)
    parts = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
    access = wanted.GetSecurityDescriptorDacl()
    security.SetNamedSecurityInfo(
        str(folder), security.SE_FILE_OBJECT, parts, None, None, access, None
    )


def _wait_for(service: Any, state: int) -> None:
    deadline = time.monotonic() + _CHANGE_TIMEOUT_S
    while (found := services.QueryServiceStatus(service)[1]) != state:
        if found == services.SERVICE_STOPPED or time.monotonic() > deadline:
            raise OSError(f"it did not follow; see {WindowsService.log_hint}")
        time.sleep(0.1)


def _start() -> None:
    with _opened() as service:
        services.StartService(service, None)
        _wait_for(service, services.SERVICE_RUNNING)


def _stop() -> None:
    with _opened() as service:
        if services.QueryServiceStatus(service)[1] == services.SERVICE_RUNNING:
            services.ControlService(service, services.SERVICE_CONTROL_STOP)
        _wait_for(service, services.SERVICE_STOPPED)


def _unregister() -> None:
    with suppress(FileNotFoundError), winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, _RUN_KEY) as key:
        winreg.DeleteValue(key, _RUN_VALUE)
    with _opened() as service:
        services.DeleteService(service)


_STOP = _step("stop the service (running tasks are handed back)", _stop)
