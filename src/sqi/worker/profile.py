"""From a worker's settings and a scan of its host to what it tells the server."""

import socket
from pathlib import Path

from msgspec.structs import replace

from sqi.capabilities import installs
from sqi.capabilities.detect import MANUAL, Scan, scan_host
from sqi.capabilities.host import Host
from sqi.model.profile import Gpu, Install, Plugin, Tag, WorkerProfile
from sqi.worker.config import WorkerConfig

MANUAL_GPU = Gpu("manual")
MAX_EVIDENCE_CHARS = 300


def scan_worker(config: WorkerConfig, host: Host, earlier: Scan | None = None) -> Scan:
    return scan_host(
        host,
        custom=config.capabilities.detect,
        disable=config.capabilities.disable,
        manual=config.worker.capability_tags,
        overrides=config.hardware,
        scratch_dir=config.worker.data_dir,
        earlier=earlier,
        with_plugins=True,
    )


def profile_from_scan(config: WorkerConfig, scan: Scan) -> WorkerProfile:
    hardware = scan.hardware
    gpus = tuple(Gpu(gpu.id, gpu.vendor, gpu.model, gpu.vram_mb) for gpu in hardware.gpus.value)
    evidence = _evidence(scan)
    return WorkerProfile(
        name=config.worker.name,
        hostname=socket.gethostname(),
        compute_location=config.worker.compute_location,
        farm_id=config.worker.farm_id,
        queue_id=config.worker.queue_id,
        tags={
            key: Tag(tag.value, tag.source, "" if tag.source == MANUAL else evidence[key])
            for key, tag in scan.tags.items()
        },
        installs=_installs(scan),
        cpu_count=hardware.cpu_count.value,
        ram_mb=hardware.ram_mb.value,
        gpus=(MANUAL_GPU,) if scan.has_manual_gpu else gpus,
        arch=hardware.arch.value,
        os_id=hardware.os_id.value,
        scratch_mb=hardware.scratch_mb.value,
        attributes=config.worker.attributes,
        amounts=config.worker.amounts,
        is_short_lived=bool(config.worker.exit_when_idle),
        takes_uploads=True,
        keeps_hours=True,
    )


def _evidence(scan: Scan) -> dict[str, str]:
    """Where each detected tag was found. A match's location never holds a variable's value."""
    places = {"os": {"sys.platform"}, "os_version": {scan.hardware.os_version.source}}
    for result in scan.software:
        for install in (found for check in result.checks for found in check.installs):
            places.setdefault(result.tag, set()).add(_place(install))
            if install.version:
                places.setdefault(f"{result.tag}-{install.version}", set()).add(_place(install))
    for held in scan.plugins:
        for plugin in held.plugins:
            for key in plugin.tags(held.application):
                places.setdefault(key, set()).add(plugin.location)
    return {key: _shortened("; ".join(sorted(found))) for key, found in places.items()}


def _place(install: installs.Install) -> str:
    """With where a link leads. A variable or a key is no path, and its value stays out."""
    location, target = Path(install.location), install.real_path
    is_link = location.is_absolute() and target and not Path(target).is_relative_to(location)
    return f"{install.location} → {target}" if is_link else install.location


def _shortened(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= MAX_EVIDENCE_CHARS else text[: MAX_EVIDENCE_CHARS - 1] + "…"


def _installs(scan: Scan) -> dict[str, tuple[Install, ...]]:
    return {
        tag: tuple(
            Install(
                it.location,
                it.version,
                it.full_version,
                it.program,
                it.program_dir,
                tuple(map(_sendable, scan.plugins_of(tag, it))),
            )
            for it in found
            if _is_text(it.location + it.version + it.program + it.program_dir)
        )
        for tag in dict.fromkeys(result.tag.lower() for result in scan.software)
        if (found := scan.installs_of(tag))
    }


def _sendable(plugin: Plugin) -> Plugin:
    return replace(plugin, location=_shortened(plugin.location))


def _is_text(path: str) -> bool:
    """A name that is not UTF-8 cannot be sent, and must not keep the worker off the farm."""
    return path.encode(errors="replace").decode() == path
