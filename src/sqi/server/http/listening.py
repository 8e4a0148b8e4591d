"""Opening the server's port."""

import errno
import ipaddress
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

from sqi.errors import InputError
from sqi.server.config import host_name

_BACKLOG = 4096
_OPEN_FILES = 65_536


@dataclass(frozen=True, slots=True)
class Port:
    socket: socket.socket
    host: str  # by which this machine reaches it
    public_host: str  # by which others do
    number: int
    is_loopback: bool

    def url(self, host: str, *, uses_tls: bool) -> str:
        host = f"[{host}]" if ":" in host else host
        return f"{'https' if uses_tls else 'http'}://{host}:{self.number}"


def open_port(listen: str) -> Port:
    host, colon, digits = listen.rpartition(":")
    if not (colon and digits.isascii() and digits.isdigit() and int(digits) <= 65535):
        raise InputError(f"listen: {listen!r} is not HOST:PORT; write it like 127.0.0.1:8080")
    host = host.strip("[]") or "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, int(digits)), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "another program already listens there" if is_taken else error
        raise InputError(
            f"cannot listen on {listen}: {cause}; choose another address with --listen"
        ) from error
    # Connections inherit this. asyncio sets it only on sockets that name TCP as their protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, number = listener.getsockname()[:2]
    bound = ipaddress.ip_address(address)
    if bound.is_unspecified:
        host = socket.gethostname()
        address = "::1" if family == socket.AF_INET6 else "127.0.0.1"
    return Port(listener, address, host_name(host) or address, number, bound.is_loopback)


def allow_many_connections() -> None:
    """Each worker holds one, and most systems start a process with room for 1,024 files."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(_OPEN_FILES, most)
        if allowed != resource.RLIM_INFINITY and allowed < wanted:
            with suppress(OSError, ValueError):  # macOS has a further limit of its own
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
