"""How this machine and others reach a server."""

import logging
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass

from sqi.connect.local import JOIN_TOKEN_FILE, LocalServer
from sqi.errors import UnavailableError
from sqi.protocol.joining import FarmAddress
from sqi.server.config import ServerConfig
from sqi.server.http.listening import Port
from sqi.server.security.tls import Tls
from sqi.server.service.sign_ins import create_link_path
from sqi.store.database import Database
from sqi.store.tokens import TokenRecord

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServerAddress:
    config: ServerConfig
    port: Port
    tls: Tls | None

    @property
    def local_url(self) -> str:
        return self.port.url(self.port.host, uses_tls=self.tls is not None)

    @property
    def address(self) -> FarmAddress:
        certified = self.tls.public_host if self.tls else ""
        host = next(iter(self.config.tls_names), certified or self.port.public_host)
        url = self.port.url(host, uses_tls=self.tls is not None)
        return FarmAddress(url, self.tls.pin if self.tls else "")

    def show_sign_in_link(self, database: Database, admin: TokenRecord) -> None:
        # Past the logger, which may also write elsewhere.
        with suppress(UnavailableError, OSError):
            link = self.local_url + create_link_path(database, admin)
            print(f"Open the web page with this link, once, within 15 minutes: {link}", flush=True)

    def show_join_command(self) -> None:
        if self.port.is_loopback and not self.tls:
            return
        data_dir = self.config.data_dir.resolve()
        token = LocalServer(self.local_url, str(data_dir)).read_token(JOIN_TOKEN_FILE)
        if token and sys.stderr.isatty():  # past the logger, which may also write elsewhere
            command = self.address.worker_command(token)
            print(f"To add a worker, run this on it:\n  {command}", file=sys.stderr)
        else:
            logger.info(
                "to add a worker, run this on it with the token from %s: %s",
                shlex.quote(str(data_dir / JOIN_TOKEN_FILE)),
                self.address.worker_command("TOKEN"),
            )
