"""Where the installed service keeps its settings and data."""

import os
from pathlib import Path
from typing import NamedTuple

from sqi.capabilities.real_host import current_system


class Places(NamedTuple):
    config_file: Path
    data_dir: Path

    @property
    def start_arguments(self) -> list[str]:
        return ["start", "--config", str(self.config_file), "--data-dir", str(self.data_dir)]

    @property
    def helper_arguments(self) -> list[str]:
        return ["report-idleness", "--data-dir", str(self.data_dir)]


def service_places(system: str = current_system()) -> Places:
    if system == "windows":
        folder = Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData"), "sqi-worker")
        return Places(folder / "sqi-worker.yaml", folder / "data")
    data_dir = "/var/db/sqi-worker" if system == "darwin" else "/var/lib/sqi-worker"
    return Places(Path("/etc/sqi/sqi-worker.yaml"), Path(data_dir))
