"""The REST API's objects for notifications."""

from dataclasses import dataclass, field
from datetime import datetime

from sqi.model.notifications import Occasion


@dataclass(kw_only=True)
class NotificationRequest:
    url: str = field(repr=False)  # Apprise's; no answer ever holds it
    name: str = ""  # the service's when empty
    owner: str | None = None
    project: str | None = None
    events: list[Occasion] | None = None  # by default, all that can apply


@dataclass(kw_only=True)
class NotificationAddress:
    id: str
    name: str
    service: str
    owner: str | None
    project: str | None
    events: list[Occasion]
    link_url: str  # where the links in its messages lead
    created_at: datetime
    delivered_at: datetime | None
    owed_count: int  # of events
    problem: str | None  # why the last try failed


@dataclass(kw_only=True)
class NotificationTest:
    is_delivered: bool
    problem: str | None
