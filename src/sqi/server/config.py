"""The server's settings."""

import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

import httpx
import msgspec

from sqi.connect.local import user_data_dir
from sqi.documents import Node, values
from sqi.documents.settings import ReadWith, load_settings
from sqi.errors import InputError
from sqi.model.notifications import JOB_ENDED_TYPE, WEBHOOK_TYPES
from sqi.scheduler.state import Policy

FILES_FOLDER = "files"

_SHORTEST_WORKER_TIMEOUT = timedelta(seconds=1)
_HEARTBEATS_PER_TIMEOUT = 6

Positive = Annotated[int, msgspec.Meta(ge=1)]


def host_name(text: str) -> str | None:
    """A name or an address as a certificate spells it, or None if it is neither."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(text.strip("[]")))
    with suppress(UnicodeError):
        name = text.rstrip(".").encode("idna").decode().lower()
        if re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", name):
            return name
    return None


def _read_host_names(node: Node, setting: str) -> tuple[str, ...]:
    names = []
    for text in values.as_texts(node, setting):
        if (name := host_name(text)) is None:
            raise node.error(
                f"{setting}: {text!r} is no host name or address; write it like farm.example"
            )
        names.append(name)
    return tuple(names)


# Neither value is repeated in a message: a webhook's URL often holds a secret too.
def _read_webhook_url(node: Node, setting: str) -> str:
    text = _read_secret(node, setting).strip()
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        has_port = url.port is None or 0 < url.port < 2**16
        if not text or (url.scheme in ("http", "https") and url.host and has_port):
            return text
    raise node.error(f"{setting}: this is not a URL; write it like https://HOST/PATH")


def _read_webhook_events(node: Node, setting: str) -> tuple[str, ...]:
    known, texts = (JOB_ENDED_TYPE, *WEBHOOK_TYPES.values()), values.as_texts(node, setting)
    for text in (it for it in texts if it not in (*known, "all")):
        raise node.error(f"{setting}: {text!r} is no event; write all, or {', '.join(known)}")
    return known if "all" in texts else tuple(texts)


def _read_secret(node: Node, setting: str) -> str:
    try:
        return values.as_text(node, setting)
    except InputError:
        raise node.error(f"{setting}: this is not text; put it in quotes") from None


def _read_file_store(node: Node, setting: str) -> str:
    text = values.as_text(node, setting).strip()
    if "://" not in text:
        return text and str(values.as_path(node, setting))
    if not re.fullmatch(r"s3://[a-z0-9][a-z0-9._-]*(/[^?#@]*)?", text):
        # The value is not repeated, because it may hold a key.
        raise node.error(f"{setting}: write a folder, or a URL like s3://BUCKET/FOLDER")
    return text.rstrip("/")


class ServerConfig(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Path = msgspec.field(default_factory=lambda: user_data_dir() / "server")
    log_dir: Path | None = None
    file_store: Annotated[str, ReadWith(_read_file_store)] = ""  # a folder, or an s3:// URL
    file_store_quota_mb: Annotated[int, msgspec.Meta(ge=0)] = 0  # 0 for none
    database: str = ""  # a PostgreSQL URL; empty for SQLite in the data directory
    leader_timeout: timedelta = timedelta(seconds=10)
    advertise_url: str = ""  # where the other servers reach this one
    listen: str = "127.0.0.1:8080"
    tls: bool | None = None  # by default, on with a certificate or beyond loopback
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_names: Annotated[tuple[str, ...], ReadWith(_read_host_names)] = ()
    announce: bool = True
    hide_data_dir: bool = True  # from the tasks of --with-worker
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"
    webhook_url: Annotated[str, ReadWith(_read_webhook_url)] = ""
    webhook_secret: Annotated[str, ReadWith(_read_secret)] = ""
    # Only ends, since a receiver that was written for those may take any call for one.
    webhook_events: Annotated[tuple[str, ...], ReadWith(_read_webhook_events)] = (JOB_ENDED_TYPE,)
    public_url: str = ""  # where people open the page; for the links in notifications
    notify_unmatched_after: timedelta = timedelta(minutes=15)  # 0 for never
    worker_timeout: timedelta = timedelta(seconds=90)
    retention: timedelta = timedelta(0)  # 0 keeps jobs for ever
    max_attempts: Positive = 3
    retry_delay: timedelta = timedelta(seconds=5)
    failure_limit: Annotated[int, msgspec.Meta(ge=0)] = 0
    max_lost_attempts: Positive = 5
    quarantine_after: Annotated[int, msgspec.Meta(ge=0)] = 3
    quarantine_duration: timedelta = timedelta(minutes=10)

    @property
    def file_store_place(self) -> str:
        return self.file_store or str(self.data_dir / FILES_FOLDER)

    @property
    def heartbeat_interval_s(self) -> float:
        return self.worker_timeout.total_seconds() / _HEARTBEATS_PER_TIMEOUT

    @property
    def silence_limit_s(self) -> float:
        """How long a link may be silent: one heartbeat plus the time to elect a new leader."""
        timeout_s = self.worker_timeout.total_seconds()
        takeover_s = self.heartbeat_interval_s + self.leader_timeout.total_seconds()
        return min(timeout_s, takeover_s) if self.database else timeout_s

    @property
    def policy(self) -> Policy:
        webhook_types = frozenset(self.webhook_events if self.webhook_url else ())
        return Policy(
            max_attempts=self.max_attempts,
            retry_delay_s=round(self.retry_delay.total_seconds()),
            failure_limit=self.failure_limit,
            max_lost_attempts=self.max_lost_attempts,
            quarantine_after=self.quarantine_after,
            quarantine_s=self.quarantine_duration.total_seconds(),
            has_webhook=JOB_ENDED_TYPE in webhook_types,
            webhook_types=webhook_types,
        )


def load_server_config(file: Path | None, flags: Mapping[str, object]) -> ServerConfig:
    config = load_settings(
        ServerConfig, file=file, env_prefix="SQI_SERVER_", environ=os.environ, flags=flags
    )
    if config.worker_timeout < _SHORTEST_WORKER_TIMEOUT:
        raise InputError("worker_timeout is too short for any worker to meet; write 1s or more")
    if config.leader_timeout < _SHORTEST_WORKER_TIMEOUT:
        raise InputError("leader_timeout is too short for any server to meet; write 1s or more")
    if config.advertise_url and not re.fullmatch(r"https?://[^/@\s]+/?", config.advertise_url):
        raise InputError("advertise_url is no server's address; write it like https://HOST:8080")
    if config.public_url and not re.fullmatch(r"https?://[\w.:\[\]-]{1,260}/?", config.public_url):
        raise InputError("public_url is no server's address; write it like https://farm.example")
    if config.tls_key and not config.tls_cert:
        raise InputError("tls_key is set without tls_cert; give the certificate too")
    if config.tls_cert and config.tls is False:
        raise InputError("tls_cert is set, but TLS is turned off; leave one of the two out")
    if config.webhook_url and not config.webhook_secret:
        raise InputError(
            "webhook_url is set without webhook_secret, which signs each call; "
            "make one with `openssl rand -hex 32`"
        )
    return config
