"""Reading a fleet file."""

import hashlib
import importlib
import json
import math
import re
from dataclasses import astuple, dataclass
from pathlib import Path

from sqi.documents import Mapping, Node, read_document, values
from sqi.fleet.providers.base import Provider, WorkerSize
from sqi.model.fleets.names import MAX_FLEET_WORKERS, MAX_FLEETS, NAME_RULE, is_fleet_name

PROVIDERS = ("slurm", "kubernetes", "command")
DEFAULT_IDLE_TIMEOUT_S = 60
MAX_VARIABLES = 200

_WEEK_S = 7 * 24 * 3600
_MOST = {"max_workers": MAX_FLEET_WORKERS, "cpus": 4096, "memory_mb": 2**26, "gpus": 64}
_DURATIONS_S = {"idle_timeout": (1, _WEEK_S), "time_limit": (60, 52 * _WEEK_S)}
_COMMON_KEYS = ("name", "provider", *_MOST, *_DURATIONS_S, "server_url", "env")
_SET_BY_THE_FLEET = {
    "SQI_WORKER_NAME": "a fleet names its workers",
    "SQI_WORKER_JOIN_TOKEN": "a fleet makes its own tokens",
    "SQI_WORKER_SERVER_URL": "write server_url instead",
    "SQI_WORKER_EXIT_WHEN_IDLE": "write idle_timeout instead",
    "SQI_WORKER_TIME_LIMIT": "write time_limit instead",
}


@dataclass(frozen=True, kw_only=True)
class FleetSettings:
    name: str
    provider: Provider
    max_workers: int
    size: WorkerSize
    idle_timeout_s: int = DEFAULT_IDLE_TIMEOUT_S
    server_url: str = ""  # empty for the one that the farm gives to other machines
    env: tuple[tuple[str, str], ...] = ()

    @property
    def digest(self) -> str:
        """Of all that could change what a worker offers, or whether it starts."""
        provider = self.provider
        parts = provider.title, provider.fingerprint, astuple(self.size), self.server_url, self.env
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def read_fleets(path: Path) -> list[FleetSettings]:
    root = values.as_mapping(read_document(path), "the fleet file", ["fleets"])
    nodes = values.as_list(root.entries["fleets"], "fleets") if root.entries else []
    if not nodes:
        raise root.error(
            "it has no fleet; write one such as "
            "fleets: [{name: cpu, provider: slurm, max_workers: 3}]"
        )
    if len(nodes) > MAX_FLEETS:
        raise nodes[MAX_FLEETS].error(f"fleets: a farm has at most {MAX_FLEETS}; remove some")
    fleets: dict[str, FleetSettings] = {}
    for node in nodes:
        fleet = _read_fleet(node, path.resolve().parent)
        if fleets.setdefault(fleet.name, fleet) is not fleet:
            raise node.error(f"fleet {fleet.name}: that name is taken above; choose another")
    return list(fleets.values())


def _read_fleet(node: Node, folder: Path) -> FleetSettings:
    mapping = values.as_mapping(node, "a fleet")
    given = {key: it for key, it in mapping.entries.items() if not values.is_blank(it)}
    for key, example in {"name": "cpu", "provider": "slurm", "max_workers": 10}.items():
        if key not in given:
            raise node.error(f"this fleet has no {key}; add one, such as {key}: {example}")
    name = values.as_text(given["name"], "name").strip().lower()
    if not is_fleet_name(name):
        raise given["name"].error(f"name: {name[:40]!r} will not do; {NAME_RULE}")
    what = f"fleet {name}"
    kind = values.as_choice(given["provider"], f"{what}, provider", PROVIDERS)
    module = importlib.import_module(f"sqi.fleet.providers.{kind}")
    values.as_mapping(node, what, (*_COMMON_KEYS, *module.KEYS))
    numbers = {key: _read_number(given[key], what, key) for key in _MOST if key in given}
    seconds = {key: _read_seconds(given[key], what, key) for key in _DURATIONS_S if key in given}
    max_workers = numbers.pop("max_workers")
    size = WorkerSize(**numbers, time_limit_s=seconds.get("time_limit", 0))
    own = {key: it for key, it in given.items() if key in module.KEYS}
    return FleetSettings(
        name=name,
        provider=module.make_provider(
            Mapping(node.source, node.line, own, mapping.keys), what, size, folder
        ),
        max_workers=max_workers,
        size=size,
        idle_timeout_s=seconds.get("idle_timeout", DEFAULT_IDLE_TIMEOUT_S),
        server_url=_read_urls(given["server_url"], what) if "server_url" in given else "",
        env=_read_env(given["env"], f"{what}, env") if "env" in given else (),
    )


def _read_number(node: Node, what: str, key: str) -> int:
    number = values.as_integer(node, f"{what}, {key}")
    if not 0 <= number <= _MOST[key]:
        raise node.error(f"{what}, {key}: {number} is out of range; write 0 to {_MOST[key]:,}")
    return number


def _read_seconds(node: Node, what: str, key: str) -> int:
    seconds = math.ceil(values.as_duration(node, f"{what}, {key}").total_seconds())
    least_s, most_s = _DURATIONS_S[key]
    if not least_s <= seconds <= most_s:
        raise node.error(
            f"{what}, {key}: that is out of range; write from {least_s}s to {most_s // 3600}h"
        )
    return seconds


def _read_urls(node: Node, what: str) -> str:
    urls = values.as_texts(node, f"{what}, server_url")
    if not all(re.fullmatch(r"https?://[^\s@]+", it) for it in urls):
        raise node.error(f"{what}, server_url: this is not a server's URL; write https://HOST:PORT")
    return ",".join(urls)


def _read_env(node: Node, what: str) -> tuple[tuple[str, str], ...]:
    mapping = values.as_mapping(node, what)
    if len(mapping.entries) > MAX_VARIABLES:
        raise node.error(f"{what}: that is more than {MAX_VARIABLES} variables; remove some")
    variables = {}
    for name, key in mapping.keys.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise key.error(f"{what}: {name!r} is no variable's name; use letters, digits and _")
        if name in _SET_BY_THE_FLEET:
            raise key.error(f"{what}: {name} cannot be set here; {_SET_BY_THE_FLEET[name]}")
        value = mapping.entries[name]
        variables[name] = "" if values.is_blank(value) else values.as_text(value, f"{what}, {name}")
        if "\0" in variables[name]:
            raise key.error(f"{what}: {name} holds a null character; remove it")
    return tuple(sorted(variables.items()))
