"""What `sqi-worker` prints about a scan. Plain text, so that the command starts quickly."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sqi.capabilities.detect import Scan, SourcedTag
from sqi.capabilities.probes.gpu import GpuDevice
from sqi.capabilities.software import CheckResult
from sqi.worker.config import WorkerConfig


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a file name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tag_table(scan: Scan) -> str:
    rows = [(key, tag.value, tag.source) for key, tag in _sorted_tags(scan)]
    return "\n".join(_columns([("TAG", "VALUE", "SOURCE"), *rows]))


def as_json(scan: Scan, *, explain: bool) -> str:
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
    }
    if explain:
        report["explanation"] = explanation(scan).splitlines()
    return json.dumps(report, indent=2)


def explanation(scan: Scan) -> str:
    readings = scan.hardware.readings()
    rows = [
        (name, value, readings[name].problem or readings[name].source)
        for name, value in _hardware_values(scan).items()
    ]
    lines = ["hardware:", *_columns(rows, indent="  ")]
    for result in scan.software:
        verdict = ", ".join(result.emitted_tags) or "not found"
        if result.disabled:
            verdict = "turned off by capabilities.disable"
        lines += ["", printable(f"{result.tag} ({result.source}): {verdict}")]
        lines += [printable(line) for tried in result.checks for line in _check_lines(tried)]
    if scan.overridden:
        rows = [(key, tag.value, tag.source) for key, tag in scan.overridden.items()]
        lines += ["", "detected, but overridden by a manual tag:", *_columns(rows, indent="  ")]
    return "\n".join(lines)


def dry_run(config_file: Path | None, config: WorkerConfig, scan: Scan) -> str:
    worker = config.worker
    sections: dict[str, dict[str, object]] = {
        "worker": {
            "name": worker.name,
            "compute_location": worker.compute_location or "none",
            "data_dir": worker.data_dir,
            "server_url": _without_credentials(worker.server_url) or "the local server",
            "join_token": "set (not shown)" if worker.join_token else "none",
            "log_level": worker.log_level,
        },
        "capabilities": {
            "detect": ", ".join(item.tag for item in config.capabilities.detect) or "none",
            "disable": ", ".join(config.capabilities.disable) or "none",
        },
        "hardware": dict(_hardware_values(scan)),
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
    return "\n".join([*map(printable, lines), "tags:", *_columns(rows, indent="  ")])


def _sorted_tags(scan: Scan) -> list[tuple[str, SourcedTag]]:
    return sorted(scan.tags.items(), key=lambda entry: (entry[0].lower(), entry[0]))


def _hardware_values(scan: Scan) -> dict[str, str]:
    shown = {name: str(item.value or "unknown") for name, item in scan.hardware.readings().items()}
    shown["gpus"] = "; ".join(map(_describe_gpu, scan.hardware.gpus.value)) or "none"
    if scan.has_manual_gpu:
        shown["gpus"] = "one of unknown memory, by the manual tag gpu"
    return shown


def _describe_gpu(gpu: GpuDevice) -> str:
    memory = f"{gpu.vram_mb} MiB" if gpu.vram_mb else "memory unknown"
    return f"{gpu.model or gpu.vendor} ({memory})"


def _check_lines(tried: CheckResult) -> Iterator[str]:
    reason = f": {tried.reason}" if tried.reason else ""
    yield f"  {tried.status:8} {tried.check.kind} {tried.check.target}{reason}"
    for install in tried.installs:
        version = f" (version {install.version})" if install.version else ""
        yield f"{'':13}{install.location}{version}"


def _without_credentials(urls: str) -> str:
    return re.sub(r"(?<=://)[^/,]*@|[?#][^,]*", "", urls)


def _columns(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
