"""What a scan keeps from the one before, so that a transient error removes no capability."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from sqi.capabilities.deadlines import run_each
from sqi.capabilities.findings import is_gone
from sqi.capabilities.hardware import Hardware
from sqi.capabilities.host import Host
from sqi.capabilities.probes.reading import MANUAL, Reading
from sqi.capabilities.software import CheckResult, DetectorResult, Install

# A driver that stays broken is not transient, and GPU tasks should stop coming.
_MAX_SCANS_KEEPING_GPUS = 3
# Free space changes all the time, and each change is a write on the server.
_SCRATCH_TOLERANCE = 0.05


def keep_software(
    host: Host, results: Iterable[DetectorResult], earlier: Iterable[DetectorResult]
) -> tuple[DetectorResult, ...]:
    """A check that could not look everywhere keeps its installs, unless they are seen to be gone.

    A folder may be unreadable for good, and must not hide an uninstall somewhere else.
    """
    found_before = {
        (result.tag, result.source, tried.check): tried.installs
        for result in earlier
        for tried in result.checks
    }

    def keep(result: DetectorResult, tried: CheckResult) -> CheckResult:
        if tried.status != "failed":
            return tried
        before = found_before.get((result.tag, result.source, tried.check), ())
        unseen = [old for old in before if not _is_superseded(old, tried.installs)]
        gone = run_each(host, [partial(_is_gone, old) for old in unseen], lambda _: False)
        kept = (old for old, went in zip(unseen, gone, strict=True) if not went)
        return structs.replace(tried, installs=(*tried.installs, *kept))

    return tuple(
        structs.replace(result, checks=tuple(keep(result, tried) for tried in result.checks))
        for result in results
    )


def _is_superseded(old: Install, found: Iterable[Install]) -> bool:
    """Whether this scan found the install again, perhaps updated in place."""
    return any(
        new == old or (new.location == old.location and new.version not in ("", old.version))
        for new in found
    )


def _is_gone(install: Install, host: Host) -> bool:
    path = install.location if host.is_absolute(install.location) else install.real_path
    return bool(path) and is_gone(path, host)


def count_failures(hardware: Hardware, earlier_counts: Mapping[str, int]) -> dict[str, int]:
    """For each failing probe, how many scans in a row it has failed."""
    failing = (name for name, reading in hardware.readings().items() if reading.problem)
    return {name: earlier_counts.get(name, 0) + 1 for name in failing}


def keep_hardware(
    hardware: Hardware, earlier: Hardware, failure_counts: Mapping[str, int]
) -> Hardware:
    kept: dict[str, Any] = {}
    for name, reading in hardware.readings().items():
        before = earlier.readings()[name]
        is_detected = MANUAL not in (reading.source, before.source)
        if is_detected and before.value and _should_keep(name, reading, before, failure_counts):
            kept[name] = replace(reading, value=before.value)
    return replace(hardware, **kept)


def _should_keep(
    name: str, reading: Reading[Any], before: Reading[Any], failure_counts: Mapping[str, int]
) -> bool:
    if name in failure_counts:
        return name != "gpus" or failure_counts[name] <= _MAX_SCANS_KEEPING_GPUS
    if name == "scratch_mb":
        return bool(abs(reading.value - before.value) < _SCRATCH_TOLERANCE * before.value)
    return False
