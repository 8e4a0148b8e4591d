"""How often the client polls a server."""

import time

_SHORTEST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1.0


class PollInterval:
    """Shorter after a change, so that short jobs feel instant, and longer while nothing happens."""

    def __init__(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S

    def pause(self, *, had_changes: bool = False) -> None:
        factor = 0.5 if had_changes else 1.25
        self._pause_s = min(max(self._pause_s * factor, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        time.sleep(self._pause_s)
