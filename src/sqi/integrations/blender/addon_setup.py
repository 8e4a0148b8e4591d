"""Has one Blender install or remove the add-on."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from sqi.integrations.blender.addon.command import SETTINGS_FILE, is_from_installer

_MODULE = "sqi_farm"  # its name in Blender
_TIMEOUT_S = 120
_HERE = Path(__file__).parent
_OUTCOME = re.compile(r"^sqi_addon: (.*)", re.MULTILINE)


class Outcome(msgspec.Struct, frozen=True):
    state: Literal["installed", "never-started", "too-old", "removed", "absent", "failed"]
    detail: str  # the add-on's folder, or why it failed
    version: str = ""


def install_addon(program: str) -> Outcome:
    settings = {
        # Not the script `sqi`, whose place differs by installer. -P keeps the working folder out.
        "command": [sys.executable, "-P", "-m", "sqi.cli.user"],
        "environment": {name: it for name, it in os.environ.items() if is_from_installer(name)},
        # With this Blender first, since an older one may not open what it saves.
        "path": os.pathsep.join([os.path.dirname(program), *os.get_exec_path()]),
    }
    source = str(_HERE / "addon")
    return _order(program, {"source": source, "settings": settings, "settings_file": SETTINGS_FILE})


def remove_addon(program: str) -> Outcome:
    return _order(program, {})


def _order(program: str, order: dict[str, object]) -> Outcome:
    script = str(_HERE / "inside_addon_setup.py")
    try:
        result = subprocess.run(
            [program, "-b", "--python", script, "--", json.dumps({"module": _MODULE, **order})],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_S,
        )
    except OSError as error:
        return Outcome("failed", f"it cannot be started: {error.strerror}. Install it again.")
    except subprocess.TimeoutExpired:
        return Outcome("failed", f"it did not answer within {_TIMEOUT_S} s. Check that it starts.")
    output = result.stdout.decode("utf-8", "replace")
    if line := _OUTCOME.search(output):
        return msgspec.json.decode(line[1], type=Outcome)
    said = [it.strip() for it in output.splitlines() if it.strip() and it.strip() != "Blender quit"]
    cause = said[-1][:300].rstrip(".") if said else f"it ended with status {result.returncode}"
    return Outcome("failed", f"{cause}. Check that it starts.")
