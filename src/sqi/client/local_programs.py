"""The applications on this machine, found as a worker finds them."""

from sqi.capabilities.real_host import RealHost
from sqi.capabilities.snapshot import builtin_detectors
from sqi.capabilities.software import run_detector
from sqi.model.versions import numeric_parts


def newest_program(tag: str) -> str | None:
    return next(iter(all_programs(tag)), None)


def all_programs(tag: str) -> list[str]:
    """The newest first."""
    host = RealHost()
    installs = [
        install
        for detector in builtin_detectors()
        if detector.tag == tag
        for install in run_detector(host, detector, tag).installs
        if install.program
    ]
    installs.sort(key=lambda it: numeric_parts(it.full_version or it.version), reverse=True)
    return [it.program for it in installs]
