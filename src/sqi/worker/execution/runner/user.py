"""Turns a runner that root started into a process of the tasks' user."""

import importlib
import os
import pwd
import sys

assert sys.platform != "win32"

# These belong to the login that started the worker.
_LOGIN_PREFIXES = ("XDG_", "SUDO_", "SSH_", "DBUS_SESSION_")
_LOGIN_NAMES = ("MAIL", "XAUTHORITY", "KRB5CCNAME", "CREDENTIALS_DIRECTORY", "OLDPWD")

# The user may be unable to read this installation, so what is loaded late must be loaded first.
_LAZY_MODULES = ("decimal", "encodings.unicode_escape", "encodings.utf_8_sig", "re2", "unicodedata")


def become(name: str) -> None:
    """Switch user permanently. The user's other processes still cannot read this one's memory."""
    for module in _LAZY_MODULES:
        importlib.import_module(module)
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
