"""Running a detector: its checks, the installs that they find, and the tags that follow."""

from msgspec import Struct

from sqi.capabilities.checks import Finding, Status, run_check
from sqi.capabilities.detectors import Check, Detector
from sqi.capabilities.host import Host


class Install(Struct, frozen=True):
    location: str  # what matched
    version: str = ""  # as in the version tag; empty when unknown
    full_version: str = ""  # the most exact known, for choosing the newest
    program: str = ""  # the file that starts the application in batch mode
    program_dir: str = ""  # the folder to put first on a task's PATH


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
        return list(dict.fromkeys(found for check in self.checks for found in check.installs))

    @property
    def emitted_tags(self) -> list[str]:
        installs = self.installs
        versions = sorted({install.version for install in installs if install.version})
        return [self.tag, *(f"{self.tag}-{version}" for version in versions)] if installs else []


def run_detector(host: Host, detector: Detector, source: str) -> DetectorResult:
    """Every check runs, even after a match, because each may find another version."""
    results = []
    for check in detector.checks:
        outcome = run_check(host, check)
        installs = tuple(
            Install(finding.location, _version_of(finding, detector))
            for finding in outcome.findings
        )
        results.append(CheckResult(check, outcome.status, outcome.reason, installs))
    return DetectorResult(detector.tag, source, tuple(results))


def _version_of(finding: Finding, detector: Detector) -> str:
    if detector.version_from is None:
        return ""
    return next(filter(None, map(detector.version_from.capture, finding.signals)), "")
