"""Who sits at a Linux machine, from systemd-logind over D-Bus."""

from typing import Any, NamedTuple

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

_NAME = "org.freedesktop.login1"
_TIMEOUT_S = 2.0
_GONE = ("org.freedesktop.DBus.Error.UnknownObject", f"{_NAME}.NoSuchSession")


class Session(NamedTuple):
    uid: int
    user: str
    kind: str
    """x11, wayland, mir or tty."""
    display: str
    is_idle: bool
    hint_changed_at_s: float
    """On the monotonic clock; 0 if it never has. For a console, the time of the last key."""


class Logind:
    def __init__(self) -> None:
        self._bus: Any = None

    def sessions(self) -> list[Session] | None:
        """Those that get somebody's keys and mouse. None if logind does not answer."""
        try:
            self._bus = self._bus or open_dbus_connection("SYSTEM", auth_timeout=_TIMEOUT_S)
            listed = self._call("/org/freedesktop/login1", f"{_NAME}.Manager", "ListSessions")
            return [session for *_, path in listed if (session := self._read_session(path))]
        except (OSError, ValueError, RuntimeError, DBusErrorResponse):
            self.close()
            return None

    def close(self) -> None:
        if self._bus:
            self._bus.close()
        self._bus = None

    def _read_session(self, path: str) -> Session | None:
        try:
            found = self._call(
                path, "org.freedesktop.DBus.Properties", "GetAll", "s", (f"{_NAME}.Session",)
            )
        except DBusErrorResponse as error:
            if error.name in _GONE:
                return None
            raise
        facts = {name: value for name, (_, value) in found.items()}
        kind = facts["Type"]
        is_desk = kind in ("x11", "wayland", "mir") or (kind == "tty" and facts["Seat"][0])
        if not (is_desk and facts["Class"].startswith("user") and facts["State"] == "active"):
            return None
        changed_at_s = facts["IdleSinceHintMonotonic"] / 1e6
        return Session(
            facts["User"][0], facts["Name"], kind, facts["Display"], facts["IdleHint"], changed_at_s
        )

    def _call(self, path: str, interface: str, *method: Any) -> Any:
        call = new_method_call(DBusAddress(path, _NAME, interface), *method)
        return unwrap_msg(self._bus.send_and_get_reply(call, timeout=_TIMEOUT_S))[0]
