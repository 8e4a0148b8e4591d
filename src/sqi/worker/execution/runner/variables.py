"""The environment variables of a session's actions."""

import os
from collections.abc import Mapping

Changes = dict[str, str | None]  # None unsets


class Variables:
    """The worker's, then the attempt's, then those of each environment that is entered."""

    def __init__(self, base: Mapping[str, str]) -> None:
        self.declared: dict[str, str] = {}  # by the template, which a wrap hook may pass on
        self._base = dict(os.environ) | {_key(name): value for name, value in base.items()}
        self._layers: list[Changes] = []
        self._merged: tuple[dict[str, str], Changes] | None = None

    def enter(self) -> None:
        self._layers.append({})

    def leave(self) -> None:
        self._layers.pop()
        self._merged = None

    def change(self, name: str, value: str | None) -> None:
        """Until the innermost environment is left."""
        self._layers[-1][_key(name)] = value
        self._merged = None
        self.declare(name, value)

    def declare(self, name: str, value: str | None) -> None:
        if value is None:
            self.declared.pop(name, None)
        else:
            self.declared[name] = value

    def for_action(self, task_variables: Mapping[str, str]) -> dict[str, str]:
        if self._merged is None:
            changes = {name: value for layer in self._layers for name, value in layer.items()}
            merged = {**self._base, **changes}
            self._merged = {name: it for name, it in merged.items() if it is not None}, changes
        variables, changes = self._merged
        return variables | {name: it for name, it in task_variables.items() if name not in changes}


def _key(name: str) -> str:
    return name.upper() if os.name == "nt" else name
