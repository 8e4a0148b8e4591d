"""What a message says: of one alert, or of many as a digest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqi.formatting import counted
from sqi.model.history import shortened
from sqi.model.notifications import MAX_CAUSE_CHARS, Alert, Occasion
from sqi.model.warning_wording import where_warned
from sqi.server.runtime.notifications.markup import Markup

MOST_IN_DIGEST = 20

_LONGEST_NAME_CHARS = 128
_SHORTEST_CUT_CHARS = 16
_DIGEST_CUT_CHARS = 200
_HAPPENINGS = {
    Occasion.FAILED: "failed",
    Occasion.PAUSED: "paused by the farm",
    Occasion.UNMATCHED: "waiting with no worker that fits",
    Occasion.QUARANTINED: "quarantined",
    Occasion.APPROVAL: "awaiting approval",
    Occasion.WARNINGS: "completed with warnings",
    Occasion.COMPLETED: "completed",
}
_TONES = {Occasion.FAILED: "failure", Occasion.APPROVAL: "info", Occasion.COMPLETED: "success"}


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    body: str
    tone: str  # Apprise's name, which picks a colour


def compose(alerts: Sequence[Alert], farm_url: str, markup: Markup, most_chars: int) -> Message:
    """Without any alert, it is the test message. A service refuses one that is too long."""
    if not alerts:
        body = markup.lines(["Notifications of the farm reach you.", markup.link(f"{farm_url}/")])
        return Message("A test from the render farm", body, "info")
    ranks = {it: rank for rank, it in enumerate(Occasion)}
    alerts = sorted(alerts, key=lambda it: ranks[_occasion(it)])
    tone, title = _TONES.get(_occasion(alerts[0]), "warning"), _title(alerts, markup)
    count = min(len(alerts), MOST_IN_DIGEST)
    cut = MAX_CAUSE_CHARS if count == 1 else _DIGEST_CUT_CHARS
    while True:
        lines = [line for it in alerts[:count] for line in (*_lines(it, farm_url, markup, cut), "")]
        if rest := len(alerts) - count:
            lines += f"And {rest:,} more.", markup.link(f"{farm_url}/jobs"), ""
        body = markup.lines(lines[:-1])
        # A service's own escapes add to the length.
        if (len(title) + len(body)) * 1.2 <= most_chars or cut < _SHORTEST_CUT_CHARS:
            return Message(title, body, tone)
        count, cut = (count - 1, cut) if count > 1 else (1, cut // 2)


def _occasion(alert: Alert) -> Occasion:
    is_warned = alert.occasion is Occasion.COMPLETED and alert.warning_count
    return Occasion.WARNINGS if is_warned else alert.occasion


def _noun(occasion: Occasion) -> str:
    return "worker" if occasion is Occasion.QUARANTINED else "job"


def _title(alerts: Sequence[Alert], markup: Markup) -> str:
    counts = Counter(map(_occasion, alerts))
    if len(alerts) > 1:
        parts = (f"{counted(count, _noun(it))} {_HAPPENINGS[it]}" for it, count in counts.items())
        return ", ".join(parts)
    [occasion] = counts
    title = f"{_noun(occasion).capitalize()} {_HAPPENINGS[occasion]}"
    if markup.is_chat or markup.format != "text":  # each has rules of its own for titles
        return title
    name = shortened(alerts[0].subject_name, _LONGEST_NAME_CHARS)
    return f"{title}: {markup.text(name)}"


def _lines(alert: Alert, farm_url: str, markup: Markup, most_chars: int) -> list[str]:
    occasion = _occasion(alert)

    def text(words: str) -> str:
        return markup.text(shortened(words, most_chars))

    subject = f'{_noun(occasion).capitalize()} "{text(alert.subject_name)}"'
    if job := alert.job:
        subject += f" of {text(job.owner)}" + (f" in {text(job.project)}" if job.project else "")
    lines = [f"{subject}: {_HAPPENINGS[occasion]}"]
    if alert.cause:
        label = "Result" if alert.occasion is Occasion.COMPLETED else "Cause"
        lines.append(f"{label}: {text(alert.cause)}")
    for warning in alert.warnings:
        where = where_warned(warning.frames, warning.count)
        lines.append(f"Warning: {text(warning.message + (where and f' ({where})'))}")
    if more := alert.warning_count - len(alert.warnings):
        lines.append(f"And {counted(more, 'more warning')}.")
    return [*lines, markup.link(farm_url + alert.path)]
