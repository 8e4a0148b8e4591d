"""Room for tasks' scratch files."""

from pathlib import Path

from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import Reading


def probe_scratch_mb(host: Host, folder: Path) -> Reading[int]:
    """Free space where the folder is, or will be once it is created."""
    folder = folder.absolute()
    for path in (folder, *folder.parents):
        try:
            return Reading(host.free_disk_bytes(str(path)) // 2**20, f"free space in {path}")
        except FileNotFoundError:
            continue
    return Reading(0, str(folder), f"the drive of {folder} does not exist")
