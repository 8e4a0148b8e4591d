"""Why a worker stops, and how much time that leaves it."""

import asyncio
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

from sqi.worker.allocation import AllocationEnd
from sqi.worker.preemption import PREEMPTED

STOPPED = "the worker was stopped"


@dataclass(frozen=True)
class HandBack:
    reason: str  # the message of each attempt
    grace_s: float  # for a task after its notice, and as long again for its environments to exit
    report_s: float  # for the server to take the results


AFTER_DRAINING = HandBack(STOPPED, grace_s=5.0, report_s=2.0)
WITH_PARENT = HandBack(STOPPED, grace_s=1.0, report_s=2.0)
# Well within the 30 s that Slurm and Kubernetes leave by default between SIGTERM and SIGKILL.
ON_PREEMPTION = HandBack(PREEMPTED, grace_s=3.0, report_s=5.0)


def before_the_end(end: AllocationEnd) -> HandBack:
    """It takes at most three quarters of the margin, unless that is only a few seconds."""
    quarter_s = end.margin_s / 4
    return HandBack(
        f"the worker's allocation ends ({end.source})",
        grace_s=min(quarter_s, AFTER_DRAINING.grace_s),
        report_s=max(quarter_s, ON_PREEMPTION.report_s),
    )


def on_stop_signals(handler: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(handler))
    else:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, handler)
