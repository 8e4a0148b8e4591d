"""Where other machines find a farm, and the commands that they run to use it."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class FarmAddress:
    url: str
    pin: str = ""  # empty without TLS

    def worker_command(self, token: str) -> str:
        """The command that joins a worker. The token is unquoted, so it may be `$(cat FILE)`."""
        return f"sqi-worker start --server {self._arguments()} --join-token {token}"

    def login_command(self) -> str:
        return f"sqi login {self._arguments()}"

    def _arguments(self) -> str:
        return shlex.join([self.url, "--pin", self.pin] if self.pin else [self.url])
