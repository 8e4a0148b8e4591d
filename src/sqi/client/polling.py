"""The pace of asking a server for news."""

import time

_SHORTEST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 1.0


class Pace:
    """Quick after news, so that short jobs feel instant, and slower while nothing happens."""

    def __init__(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S

    def pause(self, *, had_news: bool = False) -> None:
        factor = 0.5 if had_news else 1.25
        self._pause_s = min(max(self._pause_s * factor, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        time.sleep(self._pause_s)
