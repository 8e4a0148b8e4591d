"""One scan of a host: probes, then built-in detectors, custom detectors and manual tags."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqi.capabilities.hardware import Hardware, HardwareOverrides, probe_hardware
from sqi.capabilities.host import NOT_RUNNING, Host
from sqi.capabilities.manual import ManualTag, parse_manual_tags
from sqi.capabilities.rescans import count_failures, keep_hardware, keep_software
from sqi.capabilities.schema import Detector
from sqi.capabilities.snapshot import builtin_detectors
from sqi.capabilities.software import DetectorResult, Install, run_detector
from sqi.documents.values import suggest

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

    def installs_of(self, tag: str) -> list[Install]:
        results = (result for result in self.software if result.tag.lower() == tag.lower())
        return list(dict.fromkeys(install for result in results for install in result.installs))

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
) -> Scan:
    """Wherever this scan fails, it keeps the results of `earlier`."""
    hardware = probe_hardware(host, scratch_dir, overrides or HardwareOverrides())
    software = (
        *_run_builtins(host, {tag.lower() for tag in disable}),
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
        *_clearing_warnings(overridden, manual_by_key),
    )
    return Scan(host.system, tags, hardware, software, overridden, warnings, failure_counts)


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
