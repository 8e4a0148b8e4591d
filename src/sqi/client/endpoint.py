"""Which server to talk to, with which token, and how to recognise it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sqi.client.login import read_login
from sqi.connect.local import ADMIN_TOKEN_FILE, DEFAULT_SERVER_URL, find_local_server
from sqi.connect.pinning import read_pin
from sqi.errors import InputError, UnavailableError

START_A_FARM = "sqi-server serve --with-worker"


@dataclass(frozen=True)
class Endpoint:
    urls: tuple[str, ...]  # servers of one farm
    token: str | None = field(repr=False)
    is_local_server: bool = False
    pin: str = ""


def find_endpoint(
    url: str | None = None, token: str | None = None, pin: str | None = None
) -> Endpoint:
    """Arguments first, then the environment, then the login, then this user's own server.

    A stored token or pin serves only the URL that it was stored with. An empty `pin` means none.
    """
    url_origin = "the server URL" if url else "SQI_SERVER_URL"
    token_origin = "the token" if token else "SQI_TOKEN"
    url = (url or os.environ.get("SQI_SERVER_URL", "")).strip()
    token = (token or os.environ.get("SQI_TOKEN", "")).strip() or None
    if pin is None:
        pin = read_pin(os.environ.get("SQI_SERVER_PIN", ""), "SQI_SERVER_PIN") or None
    else:
        pin = read_pin(pin, "the value given as the pin")
    login, local = read_login(), find_local_server()

    if url:
        for each in _split(url) or [url]:
            _check_url(each, url_origin)
    elif known := login or local:
        url = known.url
    elif token:
        url = DEFAULT_SERVER_URL
    else:
        raise UnavailableError(
            f"no server is known. Start one with `{START_A_FARM}`. To use an existing farm, "
            "run `sqi login URL`, or set SQI_SERVER_URL and SQI_TOKEN."
        )
    urls = _split(url)

    if login and set(urls) <= set(_split(login.url)):
        token = token or login.token
        pin = (login.pin or None) if pin is None else pin
    is_local_server = local is not None and urls == _split(local.url)
    if local and is_local_server:
        pin = local.read_pin() if pin is None else pin
        if token is None:
            token = local.read_token(ADMIN_TOKEN_FILE)
            token_origin = f"{ADMIN_TOKEN_FILE} in {local.data_dir}"
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{token_origin} holds a space or another character that no token has. Copy it again."
        )
    return Endpoint(urls, token, is_local_server, pin or "")


def _split(urls: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (it.strip().rstrip("/") for it in urls.split(",")))))


def _check_url(url: str, origin: str) -> None:
    if "@" in url:  # not quoted, since it may hold a password
        raise InputError(f"{origin} must not hold a user or password. Put a token in SQI_TOKEN.")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or re.search(r"[\s?#]", url):
        raise InputError(f"{origin} is {url!r}. Write an address such as http://farm.example:8080.")
