"""How much of a disk a job's files may take."""

import shutil
from pathlib import Path

# The database, logs and outputs often share the disk, and must not find it full.
_MOST_RESERVED_BYTES = 2**30
_RESERVED_SHARE = 0.05


def disk_room_bytes(folder: Path) -> int:
    usage = shutil.disk_usage(folder)
    return max(0, usage.free - min(_MOST_RESERVED_BYTES, int(_RESERVED_SHARE * usage.total)))
