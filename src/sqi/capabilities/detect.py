"""One scan of a host: probes, then built-in detectors, custom detectors and manual tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqi.capabilities.hardware import Hardware, HardwareOverrides, probe_hardware
from sqi.capabilities.host import NOT_RUNNING, Host
from sqi.capabilities.manual import ManualTag, parse_manual_tags
from sqi.capabilities.plugins.results import InstallPlugins
from sqi.capabilities.plugins.scanning import find_plugins, within_limit
from sqi.capabilities.rescans import count_failures, keep_hardware, keep_software
from sqi.capabilities.schema import Detector
from sqi.capabilities.snapshot import builtin_detectors
from sqi.capabilities.software import DetectorResult, Install, run_detector
from sqi.documents.values import suggest
from sqi.model.profile import Plugin

AUTO, CUSTOM, MANUAL = "auto", "custom", "manual"


class SourcedTag(NamedTuple):
    value: str
    source: str


@dataclass(frozen=True)
class Scan:
    system: str
    tags: dict[str, SourcedTag]  # what is advertised; manual tags last, in the order written
    hardware: Hardware
    software: tuple[DetectorResult, ...]
    overridden: dict[str, SourcedTag]  # detected tags that a manual one overrides
    warnings: tuple[str, ...]
    failure_counts: dict[str, int]  # by probe: how many scans in a row it has failed
    plugins: tuple[InstallPlugins, ...] = ()

    def installs_of(self, tag: str) -> list[Install]:
        return _installs_of(tag, self.software)

    def plugins_of(self, tag: str, install: Install) -> tuple[Plugin, ...]:
        results = (it for it in self.plugins if it.application == tag.lower())
        return next((it.plugins for it in results if it.install == install), ())

    @property
    def has_manual_gpu(self) -> bool:
        """Whether the manual tag `gpu` declares a GPU that was not detected."""
        tags = [tag for key, tag in self.tags.items() if key.lower() == "gpu"]
        claimed = (
            bool(tags) and tags[-1].source == MANUAL and tags[-1].value.lower() in ("", "true")
        )
        return claimed and not self.hardware.gpus.value and self.hardware.gpus.source != MANUAL


def scan_host(
    host: Host,
    *,
    custom: Sequence[Detector] = (),
    disable: Sequence[str] = (),
    manual: Iterable[str] = (),
    overrides: HardwareOverrides | None = None,
    scratch_dir: Path = Path(),
    earlier: Scan | None = None,
    with_plugins: bool = False,
) -> Scan:
    """Wherever this scan fails, it keeps the results of `earlier`."""
    hardware = probe_hardware(host, scratch_dir, overrides or HardwareOverrides())
    disabled = {tag.lower() for tag in disable}
    software = (
        *_run_builtins(host, disabled),
        *(run_detector(host, detector, CUSTOM) for detector in custom),
    )
    failure_counts = count_failures(hardware, earlier.failure_counts if earlier else {})
    if earlier:
        hardware = keep_hardware(hardware, earlier.hardware, failure_counts)
        software = keep_software(host, software, earlier.software)
    detected = {"os": SourcedTag(host.system, AUTO)}
    if hardware.os_version.value:
        detected["os_version"] = SourcedTag(hardware.os_version.value, AUTO)
    for result in software:
        for key in result.emitted_tags:
            detected.setdefault(key, SourcedTag("true", result.source))
    searched = _find_plugins(host, software, custom, disabled, earlier) if with_plugins else ()
    plugins, excess = within_limit(list(searched))
    for held in plugins:
        for found in held.found:
            for key in found.plugin.tags(held.application):
                detected.setdefault(key, SourcedTag("true", found.source))

    manual_tags = parse_manual_tags(manual)
    tags = dict(detected)
    for tag in manual_tags:
        tags.pop(tag.key, None)
        tags[tag.key] = SourcedTag(tag.value, MANUAL)
    manual_by_key = {tag.key.lower(): tag for tag in manual_tags}
    overridden = {key: tag for key, tag in detected.items() if key.lower() in manual_by_key}
    warnings = (
        *_setting_warnings(custom, disable),
        *_failure_warnings(hardware, software),
        *_plugin_warnings(plugins, excess),
        *_idle_search_warnings(custom, disabled),
        *_clearing_warnings(overridden, manual_by_key),
    )
    return Scan(
        host.system, tags, hardware, software, overridden, warnings, failure_counts, plugins
    )


def _installs_of(tag: str, software: Iterable[DetectorResult]) -> list[Install]:
    results = (result for result in software if result.tag.lower() == tag.lower())
    return list(dict.fromkeys(install for result in results for install in result.installs))


def _find_plugins(
    host: Host,
    software: Sequence[DetectorResult],
    custom: Sequence[Detector],
    disabled: set[str],
    earlier: Scan | None,
) -> Iterator[InstallPlugins]:
    """A detector's searches serve every install of its tag, whichever detector found it."""
    detectors = [(it, f"builtin:{it.tag}") for it in builtin_detectors() if it.tag not in disabled]
    detectors += [(it, CUSTOM) for it in custom]
    for tag in dict.fromkeys(it.tag.lower() for it, _ in detectors if it.plugin_searches):
        own = [(it, source) for it, source in detectors if it.tag.lower() == tag]
        for install in _installs_of(tag, software):
            yield find_plugins(host, tag, install, own, earlier.plugins if earlier else ())


def _plugin_warnings(plugins: Iterable[InstallPlugins], excess: str) -> Iterator[str]:
    yield from dict.fromkeys(
        f"detector {it.application!r}: plug-ins: {problem}"
        for it in plugins
        for problem in it.problems
    )
    if excess:
        yield excess


def _idle_search_warnings(custom: Sequence[Detector], disabled: set[str]) -> Iterator[str]:
    checked = {it.tag for it in builtin_detectors()} - disabled
    checked |= {it.tag.lower() for it in custom if it.checks}
    for detector in custom:
        if detector.tag.lower() not in checked:
            yield (
                f"detector {detector.tag!r}: no detector with this tag has checks, so there is no "
                "install for its plug-ins; add checks, or use the application's tag"
            )


def _run_builtins(host: Host, disabled: set[str]) -> Iterator[DetectorResult]:
    for detector in builtin_detectors():
        source = f"builtin:{detector.tag}"
        if detector.tag in disabled:
            yield DetectorResult(detector.tag, source, disabled=True)
        else:
            yield run_detector(host, detector, source)


def _setting_warnings(custom: Sequence[Detector], disable: Sequence[str]) -> Iterator[str]:
    builtin_tags = [detector.tag for detector in builtin_detectors()]
    for tag in disable:
        if tag.lower() not in builtin_tags:
            advice = suggest(tag, builtin_tags)
            yield f"capabilities.disable: {tag!r} is not a built-in detector; {advice}"
    for detector in custom:
        if detector.version_from and not detector.version_from.has_group:
            yield (
                f"detector {detector.tag!r}: version.from has no group, so it gives no version; "
                "put (?P<v>...) around the version"
            )


def _failure_warnings(hardware: Hardware, software: Iterable[DetectorResult]) -> Iterator[str]:
    for name, reading in hardware.readings().items():
        if reading.problem and not reading.problem.endswith(NOT_RUNNING):
            yield f"could not detect {name}: {reading.problem}"
    # One bad folder on PATH fails every search for a program, and should be reported once.
    by_cause: dict[str, list[str]] = {}
    for result in software:
        for tried in result.checks:
            if tried.status == "failed":
                kind, target = tried.check.kind, tried.check.target
                warning = f"detector {result.tag!r}: {kind} {target}: {tried.reason}"
                cause = "".join(tried.reason.rsplit(target, 1)) if kind == "exe" else warning
                by_cause.setdefault(cause, []).append(warning)
    for first, *others in by_cause.values():
        yield f"{first}; the same for {len(others)} more" if others else first


def _clearing_warnings(
    overridden: dict[str, SourcedTag], manual_by_key: dict[str, ManualTag]
) -> Iterator[str]:
    for key, detected in overridden.items():
        tag = manual_by_key[key.lower()]
        if tag.bare:
            yield (
                f"the manual tag {tag.key!r} has no value, so it clears what was detected and jobs "
                f"that need it will not run here; write '{tag.key}={detected.value}' to keep it, "
                f"or '{tag.key}=' to clear it on purpose"
            )
