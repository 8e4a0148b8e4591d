"""How this machine and others reach a server."""

from dataclasses import dataclass

from sqi.protocol.joining import FarmAddress
from sqi.server.config import ServerConfig
from sqi.server.http.listening import Port
from sqi.server.security.tls import Tls


@dataclass(frozen=True)
class ServerAddress:
    config: ServerConfig
    port: Port
    tls: Tls | None

    @property
    def local_url(self) -> str:
        return self.port.url(self.port.host, uses_tls=self.tls is not None)

    @property
    def public(self) -> FarmAddress:
        certified = self.tls.public_host if self.tls else ""
        host = next(iter(self.config.tls_names), certified or self.port.public_host)
        url = self.port.url(host, uses_tls=self.tls is not None)
        return FarmAddress(url, self.tls.pin if self.tls else "")
