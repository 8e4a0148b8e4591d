"""A worker's settings."""

import math
import os
import re
import socket
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from sqi.capabilities.detectors import parse_detectors
from sqi.capabilities.hardware import HardwareOverrides
from sqi.capabilities.manual import read_tag_entries
from sqi.capabilities.schema import Detector
from sqi.connect.local import user_data_dir
from sqi.documents import Node, Scalar, values
from sqi.documents.settings import ReadWith, load_settings
from sqi.errors import InputError
from sqi.model.lending.schedule import read_schedule, split_entries
from sqi.model.lending.terms import LONGEST_IDLE_AFTER_S, Lending, OnReturn

FILE_NAME = "sqi-worker.yaml"
SEARCHED_FOLDERS = ("config", "~/.sqi", "/etc/sqi")
ENV_PREFIX = "SQI_WORKER_"


def _read_server_urls(node: Node, setting: str) -> str:
    urls = values.as_texts(node, setting)
    if not all(map(_is_server_url, urls)):
        # The value is not repeated, because it may hold a password.
        raise node.error(f"{setting}: this is not a server's URL; write http://HOST:PORT")
    return ",".join(urls)


def _is_server_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _read_name(node: Node, setting: str) -> str:
    return values.as_text(node, setting).strip() or socket.gethostname()


def _read_schedule(node: Node, setting: str) -> tuple[str, ...]:
    if isinstance(node, Scalar) and node.text.lstrip().startswith("["):
        node = values.as_structure(node)
    entries = values.as_texts(node, setting)
    try:
        if entries and isinstance(node, Scalar):
            entries = split_entries(node.text)
        read_schedule(entries)
    except ValueError as error:
        raise node.error(f"{setting}: {error}") from None
    return entries


def _read_idle_after(node: Node, setting: str) -> timedelta:
    if (wait := values.as_duration(node, setting)).total_seconds() > LONGEST_IDLE_AFTER_S:
        raise node.error(f"{setting}: this is more than a week; write a time such as 15m")
    return wait


def _read_attributes(node: Node, setting: str) -> dict[str, tuple[str, ...]]:
    attributes = {}
    for name, value in _capability_entries(node, setting, "attr"):
        what = f"{setting}, {name}"
        attributes[name] = values.as_texts(value, what)
        if not attributes[name]:
            raise value.error(f"{what}: it has no value; list at least one, such as [a, b]")
    return attributes


def _read_amounts(node: Node, setting: str) -> dict[str, float]:
    amounts = {}
    for name, value in _capability_entries(node, setting, "amount"):
        what = f"{setting}, {name}"
        amounts[name] = values.as_number(value, what)
        if amounts[name] < 0:
            raise value.error(f"{what}: the amount is negative; write 0 or more")
    return amounts


def _capability_entries(node: Node, setting: str, kind: str) -> Iterator[tuple[str, Node]]:
    mapping = values.as_mapping(values.as_structure(node), setting)
    seen = set()
    for typed, key in mapping.keys.items():
        name = typed.strip().lower()
        if not re.fullmatch(rf"(\w+:)?{kind}(\.[\w-]+)+", name):
            raise key.error(
                f"{setting}: {typed!r} is not an OpenJD name; write one such as {kind}.custom.name"
            )
        if name in seen:
            raise key.error(f"{setting}: {typed!r} is repeated, in another case; remove one")
        seen.add(name)
        yield name, mapping.entries[typed]


def _default_data_dir() -> Path:
    try:
        return user_data_dir() / "worker"
    except RuntimeError:  # a container's user may have no home, and may not need this folder
        return Path("~/.local/share/sqi/worker")


class WorkerSection(Struct, frozen=True, kw_only=True):
    name: Annotated[str, ReadWith(_read_name)] = field(default_factory=socket.gethostname)
    compute_location: str = ""
    farm_id: str = ""
    queue_id: str = ""
    data_dir: Path = field(default_factory=_default_data_dir)
    server_url: Annotated[str, ReadWith(_read_server_urls)] = ""  # empty for the local server
    server_pin: str = ""  # the fingerprint of the farm's certificate authority
    join_token: str = ""
    run_as_user: str = ""  # empty for the worker's own
    cache_size_mb: Annotated[int, Meta(ge=0, le=2**30)] = 20_480  # for the files of uploaded jobs
    schedule: Annotated[tuple[str, ...], ReadWith(_read_schedule)] = ()
    idle_after: Annotated[timedelta, ReadWith(_read_idle_after)] = timedelta(0)  # 0 for never
    on_return: Literal["hand_back", "finish"] = "hand_back"
    stop_on_disconnect: bool = False
    exit_when_idle: timedelta = timedelta(0)  # 0 stays for ever
    time_limit: timedelta = timedelta(0)  # from the start of the process; 0 for none
    preemptible: bool = False
    capability_tags: Annotated[tuple[str, ...], ReadWith(read_tag_entries)] = ()
    attributes: Annotated[dict[str, tuple[str, ...]], ReadWith(_read_attributes)] = {}
    amounts: Annotated[dict[str, float], ReadWith(_read_amounts)] = {}
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    @property
    def lending(self) -> Lending:
        return Lending(
            schedule=self.schedule or None,
            idle_after_seconds=math.ceil(self.idle_after.total_seconds()) or None,
            on_return=OnReturn.FINISH if self.on_return == "finish" else None,
        )

    def find_data_dir(self) -> Path:
        try:
            return self.data_dir.expanduser()
        except RuntimeError:
            raise InputError(
                f"cannot use the data directory {self.data_dir}: no such home folder is known. "
                "Set HOME, or choose another with --data-dir."
            ) from None

    @property
    def has_temporary_data_dir(self) -> bool:
        """Short-lived workers often share a home folder, and each needs its own identity."""
        return bool(self.exit_when_idle) and self.data_dir == WorkerSection().data_dir


class CapabilitiesSection(Struct, frozen=True, kw_only=True):
    detect: Annotated[tuple[Detector, ...], ReadWith(parse_detectors)] = ()
    disable: tuple[str, ...] = ()
    refresh_interval: timedelta = timedelta(seconds=60)  # 0 detects only at start and on SIGHUP


class WorkerConfig(Struct, frozen=True, kw_only=True):
    worker: WorkerSection = field(default_factory=WorkerSection)
    capabilities: CapabilitiesSection = field(default_factory=CapabilitiesSection)
    hardware: HardwareOverrides = field(default_factory=HardwareOverrides)


def find_config_file() -> Path | None:
    paths = (os.path.join(os.path.expanduser(folder), FILE_NAME) for folder in SEARCHED_FOLDERS)
    return next((Path(path) for path in paths if os.path.lexists(path)), None)


def load_worker_config(file: Path | None, flags: Mapping[str, object]) -> WorkerConfig:
    """Without a file, the usual folders are searched. Flags are keys of `worker`, as `name`."""
    config = load_settings(
        WorkerConfig,
        file=file or find_config_file(),
        env_prefix=ENV_PREFIX,
        environ=os.environ,
        flags=flags,
        main_section="worker",
    )
    client_url = os.environ.get("SQI_SERVER_URL", "").strip()
    if config.worker.server_url or not client_url:
        return config
    # Somebody who has pointed `sqi` at a farm does not mean the worker to join another.
    worker = replace(
        config.worker,
        server_url=_read_server_urls(Scalar("SQI_SERVER_URL", 0, client_url), "worker.server_url"),
        join_token=config.worker.join_token or os.environ.get("SQI_TOKEN", ""),
        server_pin=config.worker.server_pin or os.environ.get("SQI_SERVER_PIN", ""),
    )
    return replace(config, worker=worker)
