"""Workers on machines that a site's own commands start, list and stop."""

import json
import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqi import documents
from sqi.documents import Node, Scalar, values
from sqi.fleet.providers import programs
from sqi.fleet.providers.base import Launch, LaunchState, Provider, ProviderError, WorkerSize
from sqi.model.fleets.names import launch_number, prefix_of

KEYS = ("start", "list", "stop", "timeout", "worker_command")
DEFAULT_TIMEOUT_S = 300
MAX_TIMEOUT_S = 3600

_PURPOSES = {
    "start": "starts a machine named $SQI_LAUNCH",
    "list": "prints the name of each machine",
    "stop": "removes the machine named $SQI_LAUNCH",
}
# From the most alive to the least, which decides between two lines of one name.
_STATE_WORDS = {
    LaunchState.RUNNING: "running active ready started up",
    LaunchState.PENDING: "pending booting build building created creating initializing new "
    "provisioning queued staging starting",
    LaunchState.STOPPING: "stopping deallocating deleting removing shutting-down suspending "
    "terminating",
    LaunchState.FAILED: "failed dead error",
    LaunchState.ENDED: "ended archive completed deallocated deleted exited off offline "
    "shutoff stopped suspended terminated",
}
_STATES = {word: state for state, words in _STATE_WORDS.items() for word in words.split()}
_RANKS = {state: rank for rank, state in enumerate(_STATE_WORDS)}
_AZURE_LEAD = re.compile(r"\A(?:VM\s+|PowerState/)", re.IGNORECASE)


def make_provider(own: documents.Mapping, what: str, size: WorkerSize, folder: Path) -> Provider:
    programs.require_posix(own, what)
    given = own.entries
    for key, purpose in _PURPOSES.items():
        if key not in given:
            raise own.error(f"{what}: it has no {key}; add a command that {purpose}")
    timeout_s: float = DEFAULT_TIMEOUT_S
    if node := given.get("timeout"):
        timeout_s = values.as_duration(node, f"{what}, timeout").total_seconds()
        if not 1 <= timeout_s <= MAX_TIMEOUT_S:
            raise node.error(f"{what}, timeout: that is out of range; write from 1s to 1h")
    node = given.get("worker_command")
    return CommandProvider(
        commands={key: _read_command(given[key], what, key) for key in _PURPOSES},
        worker_command=programs.read_worker_command(node, what) if node else ("sqi-worker",),
        size=size,
        folder=folder,
        timeout_s=timeout_s,
    )


def _read_command(node: Node, what: str, key: str) -> tuple[str, ...]:
    what = f"{what}, {key}"
    if isinstance(node, Scalar):
        if (text := values.as_text(node, what)).strip():
            return "/bin/sh", "-c", text
    elif (arguments := programs.read_arguments(node, what)) and arguments[0].strip():
        return arguments
    raise node.error(f"{what}: it is empty; write a command that {_PURPOSES[key]}")


@dataclass(kw_only=True)
class CommandProvider:
    commands: Mapping[str, tuple[str, ...]]
    worker_command: tuple[str, ...]
    size: WorkerSize
    folder: Path
    timeout_s: float
    title: str = "the cloud"

    def __post_init__(self) -> None:
        self.fingerprint = json.dumps([self.commands["start"], self.worker_command])

    def list_launches(self, prefix: str) -> list[Launch]:
        return list(self._list(prefix, self.timeout_s).values())

    def start(self, name: str, variables: Mapping[str, str], join_token: str) -> None:
        variables = {**variables, programs.TOKEN_VARIABLE: join_token}
        exports, worker = programs.export_lines(variables), shlex.join(self.worker_command)
        script = f"#!/bin/sh\n{exports}exec {worker} start\n"
        self._run("start", name, self.timeout_s, variables, script)

    def stop(self, launch: Launch) -> None:
        deadline = time.monotonic() + self.timeout_s
        try:
            self._run("stop", launch.name, self.timeout_s, {})
        except ProviderError as refusal:
            # Clouds refuse to remove what is gone, each in its own words.
            left_s = deadline - time.monotonic()
            try:
                is_gone = left_s > 0 and launch.name not in self._list(
                    prefix_of(launch.name), left_s
                )
            except ProviderError:
                is_gone = False
            if not is_gone:
                raise refusal

    def _list(self, prefix: str, timeout_s: float) -> dict[str, Launch]:
        launches: dict[str, Launch] = {}
        output = self._run("list", prefix, timeout_s, {})
        for line in output.replace("\ufeff", "").split("\n"):
            if prefix in line and (launch := _read_line(line, prefix)):
                other = launches.get(launch.name)
                if other is None or _RANKS[launch.state] < _RANKS[other.state]:
                    launches[launch.name] = launch
        return launches

    def _run(
        self, key: str, name: str, timeout_s: float, variables: Mapping[str, str], stdin: str = ""
    ) -> str:
        """For a listing, `name` is the prefix."""
        prefix = prefix_of(name)
        return programs.run_program(
            f"the {key} command",
            self.commands[key],
            variables={
                **programs.inherited_variables(),
                **variables,
                **({"SQI_LAUNCH": name} if name != prefix else {}),
                "SQI_LAUNCH_PREFIX": prefix,
                "SQI_FLEET_CPUS": str(self.size.cpus),
                "SQI_FLEET_MEMORY_MB": str(self.size.memory_mb),
                "SQI_FLEET_GPUS": str(self.size.gpus),
            },
            timeout_s=timeout_s,
            folder=self.folder,
            stdin=stdin,
        )


def _read_line(line: str, prefix: str) -> Launch | None:
    name, *rest = line.split(maxsplit=1)
    if launch_number(prefix, name) is None:
        return None
    said = _AZURE_LEAD.sub("", "".join(rest))
    word, *more = said.split(maxsplit=1) or ["running"]
    state = _STATES.get(word.lower().replace("_", "-").rstrip(":,"))
    if state is None:  # it counts against max_workers, and is not removed for a word's sake
        return Launch(name, LaunchState.RUNNING, words=programs.as_words(said))
    if not more and state in (LaunchState.PENDING, LaunchState.FAILED):
        more = [word]
    return Launch(name, state, words=programs.as_words(more[0]) if more else "")
