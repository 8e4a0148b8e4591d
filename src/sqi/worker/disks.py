"""When a disk counts as full."""

import shutil
from pathlib import Path

from sqi.formatting import file_size

_MIN_FREE_BYTES = 64 * 2**20
_MIN_FREE_SHARE = 0.05  # instead, on a disk so small that this is less


class Disk:
    """The disk of a folder, as it is now. One that cannot be measured is not full."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            total_bytes, _, self.free_bytes = shutil.disk_usage(folder)
        except OSError:
            total_bytes = self.free_bytes = 0
        self._needed_bytes = min(_MIN_FREE_BYTES, int(total_bytes * _MIN_FREE_SHARE))
        self.is_full = self.free_bytes < self._needed_bytes

    @property
    def complaint(self) -> str:
        # Without the exact figure, which would make a new problem of each check.
        free = f"under {file_size(self._needed_bytes)} free"
        return f"the disk of {self.folder} is full ({free}); free some space"
