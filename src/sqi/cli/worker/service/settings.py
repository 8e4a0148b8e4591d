"""The service's settings file: what it holds already, changed by the flags of `install`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml
from msgspec.structs import replace

from sqi.cli.worker.service.steps import Step, write_step
from sqi.connect.local import write_private_file
from sqi.documents.settings import load_settings
from sqi.documents.text import read_text
from sqi.errors import InputError
from sqi.model.lending.schedule import read_schedule, split_entries
from sqi.worker.config import ENV_PREFIX, WorkerConfig, WorkerSection

_TEXT, _LIST, _MAP = (f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))
_FROM_VARIABLES = ("server_url", "server_pin", "join_token")


def plan_settings(
    file: Path, flags: Mapping[str, str | None], schedule: Sequence[str]
) -> tuple[WorkerSection, list[Step]]:
    """The settings to join with, and the steps that save all of them but the join token."""
    given = {key: os.environ.get(ENV_PREFIX + key.upper()) or None for key in _FROM_VARIABLES}
    given |= {key: text for key, text in flags.items() if text is not None}
    has_file = os.path.lexists(file)
    settings = load_settings(
        WorkerConfig,
        file=file if has_file else None,
        env_prefix=ENV_PREFIX,
        environ={},
        flags=given,
        main_section="worker",
    ).worker
    if not settings.server_url:
        raise InputError(
            "a service needs the server's address; give the --server, --pin and --join-token "
            "that `sqi tokens create --role worker` prints"
        )
    changes: dict[str, yaml.Node | None] = {
        key: yaml.ScalarNode(_TEXT, text) for key, text in given.items() if text is not None
    }
    changes["join_token"] = None
    if schedule:
        try:
            windows = tuple(it for text in schedule if text.strip() for it in split_entries(text))
            read_schedule(windows)
        except ValueError as error:
            raise InputError(f"--schedule: {error}") from None
        settings = replace(settings, schedule=windows)
        texts = [yaml.ScalarNode(_TEXT, text) for text in windows]
        changes["schedule"] = yaml.SequenceNode(_LIST, texts) if texts else None

    earlier = read_text(file) if has_file else ""
    try:
        text = _changed(earlier, changes)
        if text == _changed(earlier, {}) and "join_token" not in earlier:
            text = earlier
    except yaml.YAMLError:
        raise InputError(f"{file} cannot be changed as YAML; indent it with spaces") from None
    steps = [write_step(file, text)]
    if "#" in earlier and text != earlier:
        copy = file.with_suffix(".yaml.old")
        note = f"copy {file} to {copy}, since its comments are not kept"
        steps.insert(0, Step(note, lambda: write_private_file(copy, earlier.encode())))
    return settings, steps


def _changed(text: str, changes: Mapping[str, yaml.Node | None]) -> str:
    """As nodes, so that a value such as 2024.10 stays as it was typed."""
    root = yaml.compose(text, yaml.SafeLoader)
    worker = _entries(root).get("worker")
    changed = _mapping({**_entries(worker), **changes})
    return str(yaml.serialize(_mapping({**_entries(root), "worker": changed}), allow_unicode=True))


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value: value for key, value in pairs}


def _mapping(entries: Mapping[str, yaml.Node | None]) -> yaml.Node:
    pairs = [(yaml.ScalarNode(_TEXT, key), value) for key, value in entries.items() if value]
    return yaml.MappingNode(_MAP, pairs)
