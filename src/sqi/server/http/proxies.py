"""The address of a proxy in front of the farm, which only a request through it can tell."""

import re

from fastapi import Request

from sqi.server.http.address import ServerAddress


def proxy_url_of(request: Request, server_address: ServerAddress) -> str:
    """Empty unless the request came through one that ends TLS."""
    host = request.headers.get("host", "")
    is_proxied = request.headers.get("x-forwarded-proto") == "https" and not server_address.tls
    return f"https://{host}" if is_proxied and re.fullmatch(r"[\w.:\[\]-]{1,260}", host) else ""
