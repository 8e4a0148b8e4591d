"""The environment variables that a task starts with."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from sqi.protocol.link import Assign

_SECRETS = ("SQI_TOKEN", "SQI_API_KEY", "SQI_WORKER_JOIN_TOKEN")


def _is_secret(name: str) -> bool:
    name = name.upper()
    # Any server setting may come to hold a password, as the database URL does.
    return name in _SECRETS or (name.startswith("SQI_SERVER_") and name != "SQI_SERVER_URL")


def inherited_variables(shim_dir: Path) -> dict[str, str]:
    """The worker's own environment less its secrets, with a `python` for the presets to run."""
    variables = {name: value for name, value in os.environ.items() if not _is_secret(name)}
    folders = os.get_exec_path() if variables.get("PATH") != "" else []
    # The `python` in WindowsApps only opens the Microsoft Store.
    position = next(
        (index for index, folder in enumerate(folders) if "\\windowsapps" in folder.lower()),
        len(folders),
    )
    folders[position:position] = _python_folders(shim_dir)
    return variables | {"PATH": os.pathsep.join(folders)}


def attempt_variables(assign: Assign) -> dict[str, str]:
    """What one attempt gets on top of the inherited variables."""
    return {
        "SQI_CPU_COUNT": str(assign.allotment.cpu_count),
        "SQI_RAM_MB": str(assign.allotment.ram_mb),
    }


def _python_folders(shim_dir: Path) -> list[str]:
    own = os.path.dirname(sys.executable)
    if sys.platform == "win32" or shutil.which("python", path=own):
        return [own]
    # A system's interpreter is often named python3 and nothing else.
    shim_dir.mkdir(exist_ok=True)
    shim = shim_dir / "python"
    shim.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'))
    shim.chmod(0o755)
    return [own, str(shim_dir)]
