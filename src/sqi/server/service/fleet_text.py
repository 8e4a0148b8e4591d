"""What fleets do about waiting work, in words."""

from sqi.formatting import counted, duration
from sqi.model.matching.wording import describe_need
from sqi.scheduler.explain import reasons


def describe_fleet_reason(reason: reasons.FleetReason) -> str:
    match reason:
        case reasons.FleetStarting(fleet, count, provider, words):
            are = "is" if count == 1 else "are"
            starting = f"{counted(count, 'worker')} {are} starting in fleet {fleet}"
            return starting + _said(provider, words)
        case reasons.FleetLearning(fleet, True, provider, words):
            starting = f"1 worker is starting in fleet {fleet}{_said(provider, words)}"
            return f"{starting}; it will show what the fleet offers"
        case reasons.FleetLearning(fleet):
            return f"fleet {fleet} is about to start a worker, to learn what it offers"
        case reasons.FleetReady(fleet):
            return f"fleet {fleet} fits, and starts workers as they are needed"
        case reasons.FleetFull(fleet, max_workers):
            return f"fleet {fleet} has reached its max_workers of {max_workers:,}"
        case reasons.FleetFailing(fleet, words, seconds_left):
            retry = f", and tries again in {duration(max(1, seconds_left))}" if seconds_left else ""
            return f"fleet {fleet} cannot start workers{retry}: {words}"
        case reasons.FleetBlocked(fleet, cause):
            return f"fleet {fleet} is held up: {cause}"
        case reasons.FleetUncontrolled(fleet, host):
            return (
                f"fleet {fleet} starts no workers, as its controller on {host} has stopped; "
                "start `sqi fleet run` again"
            )
        case reasons.FleetLacks(fleet, needs):
            return (
                f"fleet {fleet} starts no worker for it, as its last one did not meet "
                f"{' and '.join(map(describe_need, needs))}; if that has changed, "
                f"`sqi fleet forget {fleet}` makes it look again"
            )
        case reasons.FleetTooShort(fleet, task_seconds, allocation_seconds):
            return (
                f"a task needs about {duration(task_seconds)}, which is too long for the "
                f"{duration(allocation_seconds)} that workers of fleet {fleet} have had; raise its "
                f"time_limit, or `sqi fleet forget {fleet}` if they get more now"
            )


def _said(provider: str, words: str) -> str:
    return f"; {provider} says {words}" if words else ""
