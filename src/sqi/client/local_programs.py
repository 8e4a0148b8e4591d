"""The applications on this machine, found as a worker finds them."""

from sqi.capabilities.real_host import RealHost
from sqi.capabilities.snapshot import builtin_detectors
from sqi.capabilities.software import run_detector
from sqi.model.versions import numeric_parts


def newest_program(tag: str) -> str | None:
    host = RealHost()
    installs = [
        install
        for detector in builtin_detectors()
        if detector.tag == tag
        for install in run_detector(host, detector, tag).installs
        if install.program
    ]
    if not installs:
        return None
    return max(installs, key=lambda it: numeric_parts(it.full_version or it.version)).program
