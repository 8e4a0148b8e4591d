"""Asks a GPU driver from a short-lived process.

A call into a driver cannot be interrupted, may crash, and leaves libraries and open devices behind.
In a process of its own it can be killed, and the worker stays small.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

DEADLINE_S = 8.0  # an idle NVIDIA driver takes up to a second to wake each card
SLOW_S = 0.5  # an answer that took longer, or never came, is kept for REUSE_S
REUSE_S = 600.0
_ORPHAN_DEADLINE_S = 60.0  # after which the child ends by itself
_CHILD = os.path.join(os.path.dirname(__file__), "child.py")


class DriverError(Exception):
    """The driver hung, crashed or refused."""


class NoAnswerError(DriverError):
    """The driver hung or crashed."""


class _Answer(msgspec.Struct):
    value: object = None
    error: str = ""
    responded: bool = True


@dataclass(frozen=True)
class _Query:
    answer: _Answer
    process: "subprocess.Popen[bytes]"
    reuse_until: float


_queries: dict[tuple[str, ...], _Query] = {}
_lock = threading.Lock()


def ask(kind: Any, module: str, *arguments: str) -> Any:
    """The result of `query(*arguments)` in one of this package's modules, as the type `kind`."""
    command = (module, *arguments)
    with _lock:
        last = _queries.get(command)
        # A process that is stuck in the kernel outlives its kill, and so would the next one.
        if last is None or (
            last.process.poll() is not None and time.monotonic() >= last.reuse_until
        ):
            last = _queries[command] = _run_query(command)
    if last.answer.error:
        raise (DriverError if last.answer.responded else NoAnswerError)(last.answer.error)
    try:
        return msgspec.convert(last.answer.value, kind)
    except msgspec.ValidationError as error:
        raise DriverError(f"its answer makes no sense: {error}") from None


def _run_query(command: tuple[str, ...]) -> _Query:
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _CHILD, str(_ORPHAN_DEADLINE_S), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise NoAnswerError(f"cannot start a process to ask it: {error}") from None
    answer = _wait_for_answer(process)
    ended = time.monotonic()
    return _Query(answer, process, ended + REUSE_S if ended - started > SLOW_S else ended)


def _wait_for_answer(process: "subprocess.Popen[bytes]") -> _Answer:
    try:
        output, _ = process.communicate(timeout=DEADLINE_S)
        return msgspec.json.decode(output, type=_Answer)
    except subprocess.TimeoutExpired:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=0.5)
        return _Answer(error=f"no answer within {DEADLINE_S:g} s", responded=False)
    except msgspec.DecodeError:
        return _Answer(error=f"it crashed, with status {process.returncode}", responded=False)
