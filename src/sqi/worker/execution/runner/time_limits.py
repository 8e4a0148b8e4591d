"""How long an action may take, so that the agent can enforce it if this runner does not."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from openjd.expr import PathFormat, SerializedSymbolTable
from openjd.model import v0 as model

from sqi.worker.execution.runner.messages import Alive, CancelAttempt

_PULSE_INTERVAL_S = 0.5
# From the OpenJD specification.
_LONGEST_GRACE_S = 600
DEFAULT_EXIT_TIMEOUT_S = 300


@dataclass(frozen=True)
class TimeLimits:
    """Upper bounds. The defaults are for an action of which nothing is known."""

    timeout_s: float = math.inf
    grace_s: float = _LONGEST_GRACE_S


def limits_of(
    action: Any, symbols: SerializedSymbolTable | None, default_timeout_s: float = math.inf
) -> TimeLimits:
    """The library resolves these too, but tells nobody."""
    if action is None:
        return TimeLimits()
    grace_s = 0.0
    if action.cancelation is not None and action.cancelation.mode != "TERMINATE":
        period = getattr(action.cancelation, "notifyPeriodInSeconds", None)
        grace_s = min(_seconds(period, symbols), _LONGEST_GRACE_S)
    is_default = action.timeout is None
    return TimeLimits(
        default_timeout_s if is_default else _seconds(action.timeout, symbols), grace_s
    )


def _seconds(value: Any, symbols: SerializedSymbolTable | None) -> float:
    if value is None or isinstance(value, int):
        return math.inf if value is None else value
    table = model.SymbolTable()
    try:
        if symbols is not None:
            resolved = symbols.to_symtab(path_format=PathFormat.POSIX)
            for name in resolved.symbols:
                table[name] = resolved[name]
        return float(value.resolve(symtab=table))
    except ValueError:  # null, or an error that the library will report
        return math.inf


class Pulse:
    """Tells the agent that an action is in hand. It stops once the action is overdue."""

    def __init__(self, limits: TimeLimits, send: Callable[[Alive], None], is_exit: bool) -> None:
        now = time.monotonic()
        self._limits = limits
        self._send = send
        self._is_exit = is_exit
        self._timeout_at = now + limits.timeout_s
        self._overdue_at = self._timeout_at + limits.grace_s
        self._has_timeout = limits.timeout_s < math.inf
        self._stall_cause = ""
        self._next_at = now if self._has_timeout else now + _PULSE_INTERVAL_S

    def beat(self) -> None:
        now = time.monotonic()
        if self._next_at <= now <= self._overdue_at:
            self._next_at = now + _PULSE_INTERVAL_S
            timeout_in_s = max(0, self._timeout_at - now) if self._has_timeout else None
            self._send(Alive(timeout_in_s, self._is_exit, self._stall_cause))

    def on_cancel(self, cancel: CancelAttempt) -> None:
        longest_s = math.inf if cancel.max_grace_s is None else cancel.max_grace_s
        self._overdue_at = time.monotonic() + min(self._limits.grace_s, longest_s)

    def on_stall(self, cause: str) -> None:
        """From now on the action is like one at its timeout."""
        self._timeout_at, self._has_timeout, self._stall_cause = time.monotonic(), True, cause
        self._overdue_at = self._timeout_at + self._limits.grace_s
        self._send(Alive(0, self._is_exit, cause))

    def end(self) -> None:
        if self._has_timeout or time.monotonic() > self._overdue_at:
            self._send(Alive())
