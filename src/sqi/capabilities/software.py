"""Running a detector: its checks, the installs that they find, and the tags that follow."""

from functools import partial
from typing import Literal

from msgspec import Struct

from sqi.capabilities.checks import search
from sqi.capabilities.deadlines import run_each
from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.host import Host, NotRunningError, describe_error
from sqi.capabilities.installs import Install, describe_install, merge_installs
from sqi.capabilities.schema import Check, Detector

__all__ = ["CheckResult", "DetectorResult", "Install", "Status", "run_detector"]

# `failed` means that the check could not look everywhere, so it may have found too little.
Status = Literal["matched", "missed", "skipped", "failed"]
_CheckOutcome = tuple[Status, str, tuple[Install, ...]]


class CheckResult(Struct, frozen=True):
    check: Check
    status: Status
    reason: str
    installs: tuple[Install, ...]


class DetectorResult(Struct, frozen=True):
    tag: str
    source: str
    checks: tuple[CheckResult, ...] = ()
    disabled: bool = False

    @property
    def installs(self) -> list[Install]:
        return merge_installs(found for check in self.checks for found in check.installs)

    @property
    def emitted_tags(self) -> list[str]:
        installs = self.installs
        versions = sorted({install.version for install in installs if install.version})
        return [self.tag, *(f"{self.tag}-{version}" for version in versions)] if installs else []


def run_detector(host: Host, detector: Detector, source: str) -> DetectorResult:
    """Run every check, even after a match, because each may find another version."""
    skips = [(check, _reason_to_skip(host, check)) for check in detector.checks]
    jobs = [partial(_run_check, detector, check) for check, skip in skips if not skip]
    outcomes = iter(run_each(host, jobs, when_late=_failure))
    results = tuple(
        CheckResult(check, "skipped", skip, ()) if skip else CheckResult(check, *next(outcomes))
        for check, skip in skips
    )
    return DetectorResult(detector.tag, source, results)


def _reason_to_skip(host: Host, check: Check) -> str:
    if check.system and check.system != host.system:
        return f"only for {check.system}"
    return "only for windows" if check.kind == "registry" and not host.is_windows else ""


def _run_check(detector: Detector, check: Check, host: Host) -> _CheckOutcome:
    errors = ReadErrors()
    try:
        findings, reason = search(host, check, errors)
        installs = tuple(describe_install(host, detector, check, it, errors) for it in findings)
    except NotRunningError:
        return "skipped", "not possible in an image", ()
    except (OSError, ValueError) as error:
        return _failure(describe_error(error))
    if errors.problems:
        return "failed", errors.summary(), installs
    return ("matched", "", installs) if installs else ("missed", reason, ())


def _failure(reason: str) -> _CheckOutcome:
    return "failed", reason, ()
