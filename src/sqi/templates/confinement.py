"""Runs work on a template in a child process, within limits of processor time and memory.

One line of EXPR can take minutes and gigabytes in native code, which no thread can interrupt.
A child is kept for the next template, and ends when its parent does.
"""

import atexit
import faulthandler
import gc
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar

from sqi.documents import Mapping, Node, Sequence
from sqi.errors import InputError, SqiError

Result = TypeVar("Result")

MAX_MEMORY_BYTES = 512 * 2**20
# A template gets time by its size: a few times what an ordinary one of that size takes.
BASE_CPU_S = 1
BYTES_PER_EXTRA_CPU_S = 64 * 2**10
VALUES_PER_EXTRA_CPU_S = 4000
MAX_CPU_S = 20

_FIX = "simplify its expressions, shorten its values, or split it into several jobs"
_OUT_OF_MEMORY = f"more than {MAX_MEMORY_BYTES // 2**20} MiB of memory"
# Windows has no timer of processor time, so there the clock is used, with room for a busy machine.
_CLOCK_S_PER_CPU_S = 4
_CLOCK_RAN_OUT = 1  # the exit code of faulthandler's watchdog


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def ask(self, request: object) -> tuple[Any, Exception | None]:
        assert self.process.stdin
        assert self.process.stdout
        _send(request, self.process.stdin)
        result, error = pickle.load(self.process.stdout)
        return result, error

    def end(self) -> int:
        self.process.kill()
        with suppress(OSError), self.process:
            pass  # leaving closes the pipes
        return self.process.wait()


class _Timer:
    """Ends the process, without the interpreter's lock, which native code may hold."""

    def __init__(self) -> None:
        self._started_at_s: float | None = None
        self._allowed_s = 0.0

    def start(self, cpu_s: float) -> None:
        self._started_at_s, self._allowed_s = time.process_time(), 0.0
        self.extend(cpu_s)

    def extend(self, cpu_s: float) -> None:
        if self._started_at_s is None:
            return
        self._allowed_s = min(self._allowed_s + cpu_s, MAX_CPU_S)
        left_s = max(self._started_at_s + self._allowed_s - time.process_time(), 0.001)
        if sys.platform == "win32":
            faulthandler.dump_traceback_later(left_s * _CLOCK_S_PER_CPU_S, exit=True)
        else:
            signal.setitimer(signal.ITIMER_PROF, left_s)

    def stop(self) -> None:
        self._started_at_s = None
        if sys.platform == "win32":
            faulthandler.cancel_dump_traceback_later()
        else:
            signal.setitimer(signal.ITIMER_PROF, 0)


class Interrupter:
    """Lets another thread end the confined work of one call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._is_interrupted = False

    def run(self, work: Callable[[], Result]) -> Result:
        before = _interrupter.set(self)
        try:
            return work()
        finally:
            _interrupter.reset(before)

    def interrupt(self) -> None:
        with self._lock:
            self._is_interrupted = True
            if self._child:
                self._child.process.kill()

    @contextmanager
    def watching(self, child: _Child) -> Iterator[None]:
        self._watch(child)
        try:
            yield
        finally:
            self._watch(None)  # raises even after an answer, so that no dying child is kept

    def _watch(self, child: _Child | None) -> None:
        with self._lock:
            self._child = child
            if self._is_interrupted:
                raise SqiError("reading the template was interrupted")


_interrupter: ContextVar[Interrupter] = ContextVar("interrupter")
_timer = _Timer()
_idle_children: SimpleQueue[_Child] = SimpleQueue()


def run_confined(function: str, text: str, source: str, *arguments: object) -> Any:
    """The result of `module:name` for the template. By name, so that only the child loads it."""
    request = pickle.dumps((text, source, *arguments))
    child = next(_take_idle_children(), None) or _Child()
    try:
        with _interrupter.get(Interrupter()).watching(child):
            result, error = child.ask((function, request))
    except (EOFError, OSError, pickle.UnpicklingError):
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(timeout=1)
        raise _explain_exit(child.end(), source) from None
    except BaseException:
        child.end()
        raise
    if isinstance(error, MemoryError):
        child.end()
        raise _too_costly(source, _OUT_OF_MEMORY)
    _idle_children.put(child)
    if error:
        raise error
    return result


def allow_time_for(document: Node) -> int:
    """Called by confined work, since aliases make a document larger than its text.

    Returns the number of its values.
    """
    value_count = _count_values(document)
    _timer.extend(value_count / VALUES_PER_EXTRA_CPU_S)
    return value_count


def _count_values(node: Node) -> int:
    if isinstance(node, Mapping):
        return 1 + len(node.keys) + sum(map(_count_values, node.entries.values()))
    return 1 + sum(map(_count_values, node.items)) if isinstance(node, Sequence) else 1


def _take_idle_children() -> Iterator[_Child]:
    with suppress(Empty):
        while True:
            child = _idle_children.get_nowait()
            if child.process.poll() is None:
                yield child
            else:
                child.end()


@atexit.register
def _end_idle_children() -> None:
    for child in _take_idle_children():
        child.end()


def _explain_exit(code: int, source: str) -> SqiError:
    if sys.platform == "win32":
        is_out_of_time = code == _CLOCK_RAN_OUT
    else:
        is_out_of_time = code == -signal.SIGPROF
    if is_out_of_time:
        return _too_costly(source, "more processor time than one of its size may")
    if code == -signal.SIGABRT:  # how Rust answers a failed allocation
        return _too_costly(source, _OUT_OF_MEMORY)
    return SqiError(f"{source}: the process that reads templates ended with {code}; try again")


def _too_costly(source: str, cost: str) -> InputError:
    return InputError(f"{source}: reading the template takes {cost}; {_FIX}")


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # it is lower already, or the system has no such limit
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _answer(function: Any, arguments: tuple[object, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except SqiError as error:
        return None, error
    except MemoryError:
        return None, MemoryError()
    except Exception:
        return None, RuntimeError(traceback.format_exc())


def _serve() -> None:
    _limit_memory()
    # Whatever a library prints must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The library makes many objects and frees few, so frequent collections only cost time.
    gc.set_threshold(100_000)
    while True:
        try:
            name, request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        function = pkgutil.resolve_name(name)
        _timer.start(BASE_CPU_S + len(request) / BYTES_PER_EXTRA_CPU_S)
        answer = _answer(function, pickle.loads(request))
        _timer.stop()
        _send(answer, answers)
