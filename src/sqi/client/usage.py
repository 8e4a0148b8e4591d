"""The client's method for the farm's usage."""

from collections.abc import Sequence
from datetime import date, timedelta

from sqi.client.calls import Calls
from sqi.errors import NotFoundError
from sqi.model.usage.query import DEFAULT_KEYS, DEFAULT_SINCE
from sqi.protocol.usage import UsageReport


class UsageCalls(Calls):
    def usage(
        self,
        *,
        since: str | timedelta | date = DEFAULT_SINCE,
        until: str | timedelta | date = "now",
        by: str | Sequence[str] = DEFAULT_KEYS,
    ) -> UsageReport:
        """What ended attempts used and reserved, by any of project, owner, queue, worker and day.

        Times are as `sqi usage` takes them, or a duration back from now, a date or a datetime.
        Dates, and datetimes without a zone, are in the server's time zone.
        """
        keys = by if isinstance(by, str) else ",".join(by)
        query = {"since": _spelled(since), "until": _spelled(until), "by": keys}
        try:
            return self._api.get("/usage", UsageReport, query)
        except NotFoundError:
            raise NotFoundError(
                f"the server at {self._api.url} keeps no usage totals; upgrade it."
            ) from None


def _spelled(moment: str | timedelta | date) -> str:
    if isinstance(moment, timedelta):
        return f"{moment.total_seconds():.0f}s"
    return moment if isinstance(moment, str) else moment.isoformat()
