"""All use of Apprise. It blocks, and its logs and errors quote URLs, so neither gets out."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from sqi.errors import ConflictError, InputError
from sqi.extras import describe_missing_extra
from sqi.model.notifications import LONGEST_URL, Alert
from sqi.server.runtime.notifications.markup import Markup
from sqi.server.runtime.notifications.messages import compose

Result = TypeVar("Result")

SEND_TIMEOUT_S = 30

_TALKATIVE_LOGGERS = ("apprise", "oauthlib", "requests", "requests_oauthlib", "urllib3")
_LITERAL_SERVICES = ("E-Mail", "Form", "JSON", "XML")  # they show text as it is
_NO_URL = (
    "url: this is no address that Apprise knows, or a part of it is missing; write it like "
    "mailtos://USER:PASSWORD@HOST?to=NAME@HOST or jsons://HOST/PATH, or give the webhook URL of "
    "Slack, Discord or Teams. Write / ? # @ and spaces in a password as %2F %3F %23 %40 %20"
)
# What Apprise has logged only picks one of these.
_PROBLEMS = {
    r"error=(\d{3})\b": "it answered {}",
    r"\((53[045]), ": "the mail server refused the login, with {}",
    r"\(([45]\d\d), b": "the mail server answered {}",
    r"CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted",
    r"STARTTLS|SSL": "TLS could not be set up",
    r"timed out|Timeout": "it did not answer in time",
    r"refused": "the connection was refused",
    r"resolve|not known|name resolution|getaddrinfo": "its host name is unknown",
    r"[Cc]onnection": "the connection failed",
}

_heard = threading.local()


class _Overhearing(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(Exception):
            _heard.lines.append(record.getMessage())


async def name_service(url: str) -> str:
    """Such as `Slack`. Raises InputError for a URL that could never be sent to."""
    if len(url) > LONGEST_URL:
        raise InputError(f"url: it is too long; keep to {LONGEST_URL:,} characters")
    return await _in_own_thread(lambda: str(_open(url).service_name))


async def send(url: str, alerts: Sequence[Alert], farm_url: str) -> str:
    """Returns why the message was not accepted, or nothing."""
    try:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            return await _in_own_thread(partial(_send, url, alerts, farm_url))
    except TimeoutError:
        return f"it did not answer within {SEND_TIMEOUT_S} s"
    except ConflictError as error:
        return str(error)
    except InputError:
        return "the installed Apprise does not know its URL"
    except Exception as error:  # no service may stop the server
        return f"sending failed with {type(error).__name__}"


async def _in_own_thread(work: Callable[[], Result]) -> Result:
    """Not in a pool, which dead addresses would fill, and for which an exit would wait."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="notify", daemon=True).start()
    return await asyncio.wrap_future(future)


@cache
def _apprise() -> Any:
    for name in _TALKATIVE_LOGGERS:
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [_Overhearing()]
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    try:
        import apprise
    except ImportError:
        raise ConflictError(describe_missing_extra("notifying, on the server,", "notify")) from None
    return apprise


def _open(url: str, farm_url: str = "") -> Any:
    apprise = _apprise()
    # Without pictures, which a chat would fetch from Apprise's site.
    asset = apprise.AppriseAsset(
        app_id="sqi-farm",
        app_desc="sqi-farm",
        app_url=farm_url,
        image_url_mask="",
        image_url_logo="",
    )
    service = None
    if url.isprintable() and " " not in url:
        with suppress(Exception):
            service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None or not 0 <= (service.port or 0) < 2**16:
        raise InputError(_NO_URL)
    if service.service_name == "E-Mail" and not service.targets:
        raise InputError("url: it names no valid recipient; add one like ?to=NAME@HOST")
    return service


def _send(url: str, alerts: Sequence[Alert], farm_url: str) -> str:
    service = _open(url, farm_url)
    body_format = service.resolve_format(_apprise().NotifyFormat.TEXT)
    markup = Markup(body_format.value, is_chat=service.service_name not in _LITERAL_SERVICES)
    message = compose(alerts, farm_url, markup, service.body_maxlen)
    _heard.lines = []
    if service.notify(
        body=message.body, title=message.title, notify_type=message.tone, body_format=body_format
    ):
        return ""
    # Only what followed the request, since that holds the message itself.
    log = "\n".join(it for it in _heard.lines if not re.search("Payload|POST URL", it))
    for pattern, problem in _PROBLEMS.items():
        if found := re.search(pattern, log):
            return problem.format(*found.groups())
    return "the service did not accept the message"
