"""Turns a runner that root started into a process of the tasks' user."""

import importlib
import os
import pkgutil
import pwd
import sys
import time
from contextlib import suppress

assert sys.platform != "win32"

# These belong to the login that started the worker.
_LOGIN_PREFIXES = ("XDG_", "SUDO_", "SSH_", "DBUS_SESSION_")
_LOGIN_NAMES = ("MAIL", "XAUTHORITY", "KRB5CCNAME", "CREDENTIALS_DIRECTORY", "OLDPWD")

_UNUSED_MODULES = ("pydantic.experimental", "pydantic.mypy", "pydantic.v1")
_LAZY_MODULES = (
    "concurrent.futures.thread",
    "encodings.ascii",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "openjd.expr",
    "openjd.model",
    "openjd.sessions",
    "pydantic",
    "unicodedata",
)


def become(name: str) -> None:
    """Switch user permanently. The user's other processes still cannot read this one's memory."""
    _preload_modules()
    switch_to(name)


def switch_to(name: str) -> None:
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


def _preload_modules() -> None:
    """The user may be unable to read this installation, so load what libraries load late."""
    time.strptime("2000", "%Y")  # the first call loads its parser
    for name in _LAZY_MODULES:
        _import_tree(name)


def _import_tree(name: str) -> None:
    if name not in _UNUSED_MODULES:
        with suppress(ImportError, AssertionError):  # it is for another system
            folders = getattr(importlib.import_module(name), "__path__", [])
            for module in pkgutil.iter_modules(folders, f"{name}."):
                _import_tree(module.name)
