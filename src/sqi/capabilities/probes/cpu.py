"""Logical CPUs that the process may use."""

from sqi.capabilities.host import Host
from sqi.capabilities.probes.cgroup import cpu_limits
from sqi.capabilities.probes.reading import Reading, lowest_limit, unreadable
from sqi.capabilities.probes.slurm import allocated_cpus


def probe_cpu_count(host: Host) -> Reading[int]:
    source = "the process's CPU list"
    readings = [*cpu_limits(host), *allocated_cpus(host)] if host.system == "linux" else []
    try:
        readings.insert(0, Reading(max(1, host.usable_cpu_count()), source))
    except OSError as error:
        if not readings:
            return unreadable(1, source, error)
    return lowest_limit(readings, "CPUs")
