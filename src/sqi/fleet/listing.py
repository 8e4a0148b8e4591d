"""A fleet's launches as its provider last listed them."""

from sqi.fleet.providers.base import Launch, LaunchState, Provider, ProviderError
from sqi.model.fleets.names import launch_number

_LONGEST_REUSE_S = 60.0


class Listing:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._read_at_s: float | None = None
        self.launches: dict[int, Launch] = {}
        self.fault = ""

    def refresh(self, prefix: str, expected_count: int | None, now_s: float) -> None:
        """A cluster is asked seldom while just the expected workers run, and nothing starts."""
        states = [it.state for it in self.launches.values()]
        is_steady = states.count(LaunchState.RUNNING) == expected_count and not (
            LaunchState.PENDING in states or LaunchState.STOPPING in states
        )
        if is_steady and self._read_at_s is not None and now_s - self._read_at_s < _LONGEST_REUSE_S:
            return
        try:
            listed = self._provider.list_launches(prefix)
        except ProviderError as error:
            self.fault, self._read_at_s = f"{self._provider.title} says {error}", None
            return
        numbered = ((launch_number(prefix, it.name), it) for it in listed)
        self.launches = {n: it for n, it in numbered if n}
        self.fault, self._read_at_s = "", now_s
