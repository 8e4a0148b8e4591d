"""The client's methods for the addresses that the farm notifies."""

from collections.abc import Sequence

from sqi.client.calls import Calls
from sqi.client.lookup import pick
from sqi.client.transport import encode, segment
from sqi.errors import InputError
from sqi.protocol.notifications import NotificationAddress, NotificationTest


class NotificationCalls(Calls):
    def add_notification(
        self,
        url: str,
        *,
        name: str = "",
        owner: str | None = None,
        project: str | None = None,
        events: Sequence[str] | None = None,
    ) -> NotificationAddress:
        """`url` is one of Apprise's. It is never shown again."""
        texts = {"url": url, "name": name, "owner": owner, "project": project}
        for field, text in texts.items():
            if text and not text.strip().isprintable():
                raise InputError(f"{field}: it has a character that cannot be printed; retype it")
        if events is not None:
            events = [events] if isinstance(events, str) else list(events)
        answer = self._api.send("POST", "/notifications", body=encode({**texts, "events": events}))
        return self._api.decode(answer, NotificationAddress)

    def notifications(self) -> list[NotificationAddress]:
        return self._api.get("/notifications", list[NotificationAddress])

    def find_notification(self, name_or_id_prefix: str) -> NotificationAddress:
        if "://" in name_or_id_prefix:  # an error would repeat it
            raise InputError("give the address's name or id from `sqi notify list`, not its URL.")
        return pick("recipient", name_or_id_prefix, self.notifications())

    def test_notification(self, address_id: str) -> NotificationTest:
        answer = self._api.send("POST", f"/notifications/{segment(address_id)}/test", timeout_s=60)
        return self._api.decode(answer, NotificationTest)

    def remove_notification(self, address_id: str) -> None:
        self._api.send("DELETE", f"/notifications/{segment(address_id)}")
