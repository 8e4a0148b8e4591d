"""Lets an onEnter action end while a daemon that it started holds its stdout.

openjd-sessions would wait six seconds for the pipe to close, and then close it under the daemon,
which dies at its next print. The library has no option for this, so the action is rewritten to
print through `relay`, whose output ends with the command.
"""

import os
import subprocess
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from sqi.worker.execution.runner import relay

# With no variables, since a template's LD_LIBRARY_PATH could break our Python.
_RELAY = ("/usr/bin/env", "-i", sys.executable, "-I", "-S", relay.__file__)
# The command replaces the shell, so its pid, signals and exit status are those of the action.
_SCRIPT = (
    'sqi_pipe=$1; shift; ("$1" "$2" "$3" "$4" "$5" "$6" $$ "$sqi_pipe" <"$sqi_pipe" &); '
    'shift 6; exec "$@" >"$sqi_pipe" 2>&1'
)


def with_relayed_entry(environment: dict[str, Any], pipe: Path) -> dict[str, Any] | None:
    """A copy of the definition, for one entry. None if it has no onEnter, or no relay can run."""
    if not ((environment.get("script") or {}).get("actions") or {}).get("onEnter"):
        return None
    # The shell's name, which starts its messages, is like that of the library's own scripts.
    ours = ["-c", _SCRIPT, f"{pipe}.sh", str(pipe), *_RELAY]
    if any("{{" in argument for argument in ours) or not (_can_relay() and _make_pipe(pipe)):
        return None
    environment = deepcopy(environment)
    action = environment["script"]["actions"]["onEnter"]
    action.update(command="/bin/sh", args=[*ours, action["command"], *(action.get("args") or ())])
    return environment


@cache
def _can_relay() -> bool:
    """Not on Windows, nor where the tasks' user cannot run this installation."""
    if sys.platform == "win32":
        return False
    try:
        trial = subprocess.run(_RELAY, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return False
    return trial.returncode == 0


def _make_pipe(path: Path) -> bool:
    try:
        if sys.platform != "win32":
            os.mkfifo(path, 0o600)
    except OSError:  # some file systems have none
        return False
    return True
