"""`sqi-worker capabilities --explain`: the evidence behind each tag and hardware value."""

from collections.abc import Iterator
from dataclasses import replace

from sqi.capabilities.detect import MANUAL, Scan
from sqi.capabilities.plugins.results import FolderResult, InstallPlugins
from sqi.capabilities.probes.gpu import GpuDevice
from sqi.capabilities.software import CheckResult, DetectorResult
from sqi.cli.common.plain_text import columns, printable
from sqi.documents.values import suggest
from sqi.errors import InputError

_READING_BY_ALIAS = {"gpu": "gpus"}


def explain(scan: Scan, topic: str) -> list[str]:
    """Everything, or only what concerns one tag or hardware value."""
    topic = topic.strip().lower()
    software = [result for result in scan.software if _selects(topic, result.tag)]
    sections = [
        list(_hardware_lines(scan, _READING_BY_ALIAS.get(topic, topic))),
        *(list(_detector_lines(result)) for result in software if result.checks or result.disabled),
        *(list(_plugin_lines(it)) for it in scan.plugins if _selects(topic, it.application)),
        list(_manual_lines(scan, topic)),
    ]
    if not any(sections):
        known = [*scan.tags, *(result.tag for result in scan.software), *scan.hardware.readings()]
        raise InputError(
            f"--explain: no detector, manual tag or hardware value is named {topic!r}; "
            + suggest(topic, list(dict.fromkeys(known)))
        )
    return [printable(line) for section in sections if section for line in ["", *section]][1:]


def hardware_values(scan: Scan) -> dict[str, str]:
    shown = {name: str(item.value or "unknown") for name, item in scan.hardware.readings().items()}
    shown["gpus"] = "; ".join(map(_describe_gpu, scan.hardware.gpus.value)) or "none"
    if scan.has_manual_gpu:
        shown["gpus"] = "one of unknown memory, by the manual tag gpu"
    return shown


def _selects(topic: str, tag: str) -> bool:
    """Whether the topic selects the tag. `maya` and `maya-2025` select each other."""
    tag = tag.lower()
    return topic in ("", tag) or topic.startswith(f"{tag}-") or tag.startswith(f"{topic}-")


def _hardware_lines(scan: Scan, topic: str) -> Iterator[str]:
    values, readings = hardware_values(scan), scan.hardware.readings()
    rows = [("os", scan.system, "the system examined")] if topic in ("", "os") else []
    for name, reading in readings.items():
        if name == "gpus" and scan.has_manual_gpu:
            looked_in = (f"detected none from {reading.source}",) if reading.source else ()
            reading = replace(reading, source=MANUAL, notes=(*looked_in, *reading.notes))
        if topic in ("", name):
            rows.append((name, values[name], reading.source or reading.problem))
            problems = [reading.problem] if reading.source and reading.problem else []
            rows += [("", "", line) for line in (*problems, *reading.notes)]
    if rows:
        yield "hardware:"
        yield from columns(rows, indent="  ")


def _describe_gpu(gpu: GpuDevice) -> str:
    memory = f"{gpu.vram_mb} MiB" if gpu.vram_mb else "memory unknown"
    kind = ", integrated" if gpu.integrated else ""
    return f"{gpu.model or gpu.vendor or 'a GPU'} ({memory}{kind})"


def _detector_lines(result: DetectorResult) -> Iterator[str]:
    summary = ", ".join(result.emitted_tags) or "not found"
    if result.disabled:
        summary = "turned off by capabilities.disable"
    yield f"{result.tag} ({result.source}): {summary}"
    for tried in result.checks:
        yield from _check_lines(tried)


def _check_lines(tried: CheckResult) -> Iterator[str]:
    reason = f": {tried.reason}" if tried.reason else ""
    yield f"  {tried.status:8} {tried.check.kind} {tried.check.target}{reason}"
    for install in tried.installs:
        version = install.full_version or install.version
        yield f"{'':13}{install.location}" + (f" (version {version})" if version else "")


def _plugin_lines(result: InstallPlugins) -> Iterator[str]:
    install = result.install
    title = " ".join(filter(None, [result.application, install.full_version or install.version]))
    tags = [tag for plugin in result.plugins for tag in plugin.tags(result.application)]
    yield f"plug-ins of {title} ({install.location}): {', '.join(tags) or 'none'}"
    for search in result.searches:
        for folder in search.folders:
            yield from _folder_lines(folder, result)
        if search.problem:
            yield f"  {'failed':8} {search.problem}"


def _folder_lines(folder: FolderResult, result: InstallPlugins) -> Iterator[str]:
    reason = "" if folder.plugins else ": no plug-in" if folder.exists else ": no such folder"
    bundled = f" ({folder.bundled_count} bundled, not read)" if folder.bundled_count else ""
    yield f"  {'matched' if folder.plugins else 'missed':8} {folder.folder}{reason}{bundled}"
    counted = set(result.plugins)
    for plugin in sorted(folder.plugins, key=lambda it: it.name):
        version = f"version {plugin.full_version or 'unknown'}"
        unused = "" if plugin in counted else "; not counted"
        yield f"{'':13}{plugin.name} in {plugin.location} ({version}{unused})"
    yield from (f"{'':13}ignored {line}" for line in folder.ignored)


def _manual_lines(scan: Scan, topic: str) -> Iterator[str]:
    overridden = {key.lower(): tag for key, tag in scan.overridden.items()}
    rows = []
    for key, tag in scan.tags.items():
        if tag.source == MANUAL and _selects(topic, key):
            detected = overridden.get(key.lower())
            effect = f"overrides {detected.value!r} from {detected.source}" if detected else ""
            rows.append((f"{key}={tag.value}", effect))
    if rows:
        yield "manual tags:"
        yield from columns(rows, indent="  ")
