"""Turns a runner that root started into a process of the tasks' user."""

import importlib
import os
import pkgutil
import pwd
import sys
from contextlib import suppress

assert sys.platform != "win32"

# These belong to the login that started the worker.
_LOGIN_PREFIXES = ("XDG_", "SUDO_", "SSH_", "DBUS_SESSION_")
_LOGIN_NAMES = ("MAIL", "XAUTHORITY", "KRB5CCNAME", "CREDENTIALS_DIRECTORY", "OLDPWD")

_LAZY_PACKAGES = ("openjd.expr", "openjd.model", "openjd.sessions", "pydantic._internal")
_LAZY_MODULES = (
    "_strptime",
    "concurrent.futures.thread",
    "encodings.ascii",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "pydantic.plugin._loader",
    "unicodedata",
)


def become(name: str) -> None:
    """For good. The system then also keeps the user's other processes out of this one's memory."""
    _import_ahead()
    entry = pwd.getpwnam(name)
    os.chdir("/")
    os.initgroups(name, entry.pw_gid)
    os.setgid(entry.pw_gid)
    os.setuid(entry.pw_uid)
    for variable in list(os.environ):
        if variable.startswith(_LOGIN_PREFIXES) or variable in _LOGIN_NAMES:
            del os.environ[variable]
    if not os.access(os.environ.get("TMPDIR", ""), os.W_OK):
        os.environ.pop("TMPDIR", None)
    # Only now: with this HOME, Python would have run the user's site packages as root.
    os.environ.update(HOME=entry.pw_dir, USER=name, LOGNAME=name, SHELL=entry.pw_shell)


def _import_ahead() -> None:
    """The user may be unable to read this installation, so load what libraries load late."""
    names = list(_LAZY_MODULES)
    for package in _LAZY_PACKAGES:
        found = pkgutil.walk_packages(
            importlib.import_module(package).__path__, f"{package}.", onerror=lambda _: None
        )
        names += [module.name for module in found]
    for name in names:
        with suppress(ImportError, AssertionError):  # it is for another system
            importlib.import_module(name)
