"""Every probe, run once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqi.capabilities.host import Host
from sqi.capabilities.probes.cpu import probe_cpu_count
from sqi.capabilities.probes.disk import probe_scratch_mb
from sqi.capabilities.probes.gpu import GpuDevice, probe_gpus
from sqi.capabilities.probes.memory import probe_ram_mb
from sqi.capabilities.probes.reading import Reading, take_reading
from sqi.capabilities.probes.system import probe_architecture, probe_os_id, probe_os_version


@dataclass(frozen=True)
class Hardware:
    os_version: Reading[str]
    os_id: Reading[str]
    arch: Reading[str]
    cpu_count: Reading[int]
    ram_mb: Reading[int]
    gpus: Reading[tuple[GpuDevice, ...]]  # the primary one first
    scratch_mb: Reading[int]

    def readings(self) -> dict[str, Reading[Any]]:
        return dict(vars(self))


def probe_hardware(host: Host, scratch_dir: Path) -> Hardware:
    return Hardware(
        os_version=take_reading(probe_os_version, host, ""),
        os_id=take_reading(probe_os_id, host, ""),
        arch=take_reading(probe_architecture, host, ""),
        cpu_count=take_reading(probe_cpu_count, host, 1),
        ram_mb=take_reading(probe_ram_mb, host, 0),
        gpus=take_reading(probe_gpus, host, ()),
        scratch_mb=take_reading(lambda host: probe_scratch_mb(host, scratch_dir), host, 0),
    )
