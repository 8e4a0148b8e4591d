"""Names, numbers and times as a page shows them."""

import re
from datetime import UTC, datetime

from markupsafe import Markup

from sqi.formatting import duration, rough_duration
from sqi.protocol import api
from sqi.server.web.controls import with_controls

OPTION_LABELS = {
    "priority": "Priority",
    "project": "Project",
    "scout": "Scout frames",
    "hold": "Hold for approval",
    "timeout_seconds": "Time limit",
    "stall_timeout_seconds": "Silence limit",
    "max_workers": "Most workers",
    "tasks_per_worker": "Tasks per worker",
    "only": "Only these workers",
    "exclude": "Never these workers",
    "depends_on": "After jobs",
    "depends_on_frames": "After frames of jobs",
    "max_attempts": "Attempts per task",
    "retry_delay_seconds": "Pause between attempts",
    "failure_limit": "Failure limit",
}


def transfer_status(task: api.Task) -> str:
    """Empty unless the task's files are on their way."""
    return (task.status_message or "") if task.is_transferring else ""


def span(seconds: float | None) -> str:
    return "" if seconds is None else duration(seconds)


def time_left(seconds: float | None) -> str:
    """Rounded to minutes. Zero means that every running task has taken longer than usual."""
    if seconds is None:
        return ""
    if not seconds:
        return "overdue"
    if seconds < 60:
        return "< 1 min left"
    return f"{span(round(seconds / 60) * 60).removesuffix(' 0 s')} left"


def core_hours(hours: float) -> str:
    if 0 < hours < 0.01:
        return "< 0.01"
    return f"{hours:,.{0 if hours >= 100 else 1 if hours >= 1 else 2}f}"


def prerequisite_steps(step: api.Step) -> list[str]:
    """Such as `each frame of Render (offsets -1 1)`. A step's name may end in a number too."""
    texts = {name: name for name in step.depends_on}
    for line in step.depends_on_frames:
        name = max((it for it in texts if f"{line} ".startswith(f"{it} ")), key=len, default=line)
        offsets = line.removeprefix(name).strip()
        texts[name] = f"each frame of {name}" + (f" (offsets {offsets})" if offsets else "")
    return list(texts.values())


def from_now(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if abs(seconds) >= 60:
        amount = rough_duration(int(seconds) if seconds > 0 else _rounded_s(-seconds))
        return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now" if seconds > -1 else "within a minute"


def _rounded_s(seconds: float) -> int:
    """To the nearest whole unit, so that a new token for 7 days does not end in 6."""
    unit_s = next(it for it in (86400, 3600, 60) if seconds >= it)
    return round(seconds / unit_s) * unit_s


def memory(mebibytes: float) -> str:
    if not mebibytes:
        return "unknown"
    return f"{mebibytes / 1024:,.1f} GiB" if mebibytes >= 1024 else f"{mebibytes:.0f} MiB"


def sentence(text: str) -> Markup:
    text = with_controls(text)
    return prose(text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else "."))


def prose(text: str) -> Markup:
    """A message that was written for a terminal. Commands that no control replaces are code."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(re.split(r"`([^`\n]+)`", with_controls(text)))
    )
