"""Memory that the process may use, in MiB."""

import re

from sqi.capabilities.host import Host
from sqi.capabilities.probes.cgroup import memory_limits_mb
from sqi.capabilities.probes.reading import Reading, lowest_limit, unreadable
from sqi.capabilities.probes.slurm import allocated_memory_mb


def probe_ram_mb(host: Host) -> Reading[int]:
    if host.system == "darwin":
        size_bytes = int.from_bytes(host.sysctl("hw.memsize"), "little")
        return Reading(size_bytes // 2**20, "sysctl hw.memsize")
    if host.is_windows:
        return Reading(host.windows_memory_bytes() // 2**20, "GlobalMemoryStatusEx")
    # An unknown total is 0, so it stays unknown whatever the limits are.
    limits = [*memory_limits_mb(host), *allocated_memory_mb(host)]
    return lowest_limit([_installed_mb(host), *limits], "MiB")


def _installed_mb(host: Host) -> Reading[int]:
    source = "/proc/meminfo"
    try:
        found = re.search(r"^MemTotal:\s*([0-9]+)", host.read_text(source), re.MULTILINE)
    except OSError as error:
        return unreadable(0, source, error)
    if found is None:
        return Reading(0, source, f"{source} gives no MemTotal")
    return Reading(int(found[1]) // 1024, source)
