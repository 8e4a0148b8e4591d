"""What `sqi-worker` prints about a scan. Plain text, so that the command starts quickly."""

import json
import re
from pathlib import Path

import msgspec

from sqi.capabilities.detect import MANUAL, Scan, SourcedTag
from sqi.capabilities.probes.gpu import GpuDevice
from sqi.cli.common.plain_text import columns, printable
from sqi.cli.worker import evidence
from sqi.worker.config import WorkerConfig


def tag_table(scan: Scan) -> str:
    rows = [(key, tag.value, tag.source) for key, tag in _sorted_tags(scan)]
    return "\n".join(columns([("TAG", "VALUE", "SOURCE"), *rows]))


def as_json(scan: Scan, *, explain: str | None) -> str:
    hardware = scan.hardware
    gpus = hardware.gpus.value
    primary = gpus[0] if gpus else GpuDevice("", "")
    report: dict[str, object] = {
        "tags": {key: tag._asdict() for key, tag in _sorted_tags(scan)},
        "cpu_count": hardware.cpu_count.value,
        "ram_mb": hardware.ram_mb.value,
        "gpu": {
            "vendor": primary.vendor,
            "model": primary.model,
            "vram_mb": primary.vram_mb,
            "count": len(gpus),
        },
        "gpus": msgspec.to_builtins(gpus),
        "arch": hardware.arch.value,
        "os_id": hardware.os_id.value,
        "scratch_mb": hardware.scratch_mb.value,
        "sources": {name: reading.source for name, reading in hardware.readings().items()},
        "installs": {
            result.tag: [
                msgspec.to_builtins(it)
                | {"plugins": msgspec.to_builtins(scan.plugins_of(result.tag, it))}
                for it in scan.installs_of(result.tag)
            ]
            for result in scan.software
            if result.installs
        },
    }
    if explain is not None:
        report["explanation"] = evidence.explain(scan, explain)
    return json.dumps(report, indent=2)


def dry_run(config_file: Path | None, config: WorkerConfig, scan: Scan) -> str:
    worker, readings = config.worker, scan.hardware.readings()
    idle_s = worker.exit_when_idle.total_seconds()
    limit_s = worker.time_limit.total_seconds()
    sections: dict[str, dict[str, object]] = {
        "worker": {
            "name": worker.name,
            "compute_location": worker.compute_location or "none",
            "farm_id": worker.farm_id or "any",
            "queue_id": worker.queue_id or "any",
            "data_dir": "a temporary folder" if worker.has_temporary_data_dir else worker.data_dir,
            "server_url": _without_credentials(worker.server_url) or "the local server",
            "server_pin": "set" if worker.server_pin else "none",
            "join_token": "set (not shown)" if worker.join_token else "none",
            "run_as_user": worker.run_as_user or "none",
            "stop_on_disconnect": str(worker.stop_on_disconnect).lower(),
            "exit_when_idle": f"{idle_s:g}s" if idle_s else "never",
            "time_limit": f"{limit_s:.15g}s" if limit_s else "none",
            "preemptible": str(worker.preemptible).lower(),
            "log_level": worker.log_level,
        },
        "capabilities": {
            "detect": ", ".join(item.tag for item in config.capabilities.detect) or "none",
            "disable": ", ".join(config.capabilities.disable) or "none",
            "refresh_interval": f"{config.capabilities.refresh_interval.total_seconds():g}s",
        },
        "hardware": {
            name: value + (" (manual)" if readings[name].source == MANUAL else "")
            for name, value in evidence.hardware_values(scan).items()
        },
        "attributes": {name: ", ".join(texts) for name, texts in worker.attributes.items()},
        "amounts": {name: f"{amount:.15g}" for name, amount in worker.amounts.items()},
    }
    lines = [f"config file: {config_file or 'none'}"]
    for title, entries in sections.items():
        if entries:
            lines += [f"{title}:", *(f"  {name}: {value}" for name, value in entries.items())]
    # Each tag is spelled as the entry of worker.capability_tags that would set it.
    rows = [
        (f"{key}={tag.value}" if tag.value else key, f"({tag.source})")
        for key, tag in _sorted_tags(scan)
    ]
    return "\n".join([*map(printable, lines), "tags:", *columns(rows, indent="  ")])


def _sorted_tags(scan: Scan) -> list[tuple[str, SourcedTag]]:
    return sorted(scan.tags.items(), key=lambda entry: (entry[0].lower(), entry[0]))


def _without_credentials(urls: str) -> str:
    return re.sub(r"(?<=://)[^/,]*@|[?#][^,]*", "", urls)
