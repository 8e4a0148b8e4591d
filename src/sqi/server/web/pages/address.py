"""The farm's address, for the commands that a page gives to other machines."""

from fastapi import Request

from sqi.protocol.joining import FarmAddress
from sqi.server.http.requests import ServerAddressDep
from sqi.server.web.users import uses_tls


def address_for_others(request: Request, server_address: ServerAddressDep) -> FarmAddress:
    """Behind a proxy that ends TLS, it is the one that this browser used."""
    if uses_tls(request) and server_address.tls is None and "host" in request.headers:
        return FarmAddress(url=f"https://{request.headers['host']}")
    return server_address.public
