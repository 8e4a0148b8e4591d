"""Runs one action: its progress, limits, cancellation, leftover processes and cause of failure."""

import math
import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from sqi.model.states import Outcome
from sqi.model.time_limits import stall_message
from sqi.protocol.link import Progress
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.blame import shortage_of
from sqi.worker.execution.runner.launchers.launcher import Child, CommandError, Launcher
from sqi.worker.execution.runner.messages import TIMED_OUT, CancelAttempt, Report, RunAttempt
from sqi.worker.execution.runner.metering import Meter
from sqi.worker.execution.runner.output import SessionOutput, Stream
from sqi.worker.execution.runner.pulse import Pulse
from sqi.worker.execution.runner.scripts.files import provide_file
from sqi.worker.execution.runner.scripts.script import Command
from sqi.worker.execution.runner.stalls import CHECK_INTERVAL_S, Silence

_LINGER_S = 0.25  # for a child such as tee to pass on the last output of a command that has exited
_FIRST_PROGRESS_S = 0.05  # a shorter task reports none
_PROGRESS_INTERVAL_S = 0.25
_DEFAULT_EXIT_TIMEOUT_S = 300  # from the OpenJD specification
_MAX_MESSAGE_CHARS = 1000
_NOTICE = "Ctrl-Break" if os.name == "nt" else "SIGTERM"


@dataclass
class RunRequest:
    command: RunAttempt
    stall_timeout_s: int = 0  # this and the next change as the agent's commands arrive
    cancel: CancelAttempt | None = None
    has_started: bool = False  # whether any process was started for it


class Phase(Enum):
    ENTER = auto()  # may leave daemons for the tasks to use
    TASK = auto()
    EXIT = auto()  # runs even after a cancel, and may be silent


class ActionResult(NamedTuple):
    outcome: Outcome
    exit_code: int | None = None
    cause: str = ""
    is_in_log: bool = True  # False if the cause has yet to be written to the log
    is_deferrable: bool = False  # whether a retry pattern may turn it into a deferral
    is_hindered: bool = False  # the cause is the worker's
    is_stalled: bool = False
    is_stopped: bool = False  # by us, so its exit code says nothing


class Machine(NamedTuple):
    """What a runner has one of, for all its sessions."""

    tree: ProcessTree
    launcher: Launcher
    meter: Meter
    report: Callable[[Report], None]


def one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_MESSAGE_CHARS].encode(errors="backslashreplace").decode()


def start_failure(error: Exception, output: SessionOutput) -> ActionResult:
    text = output.secrets.hide(str(error))
    if isinstance(error, CommandError):
        return ActionResult(Outcome.FAILED, error.exit_code, one_line(text), is_in_log=False)
    shortage = shortage_of(error)
    cause = f"the worker cannot run a task: {shortage}" if shortage else f"cannot start: {text}"
    return ActionResult(Outcome.FAILED, None, one_line(cause), False, is_hindered=bool(shortage))


class Action:
    def __init__(
        self,
        machine: Machine,
        output: SessionOutput,
        request: RunRequest,
        phase: Phase,
        command: Command,
        folder: str,
    ) -> None:
        self.child: Child | None = None
        self._machine = machine
        self._output = output
        self._request = request
        self._phase = phase
        self._command = command
        self._folder = folder
        self._stream = Stream(output)
        self._daemons = machine.tree.members()
        self._stopped_as: ActionResult | None = None  # whatever the exit code will be
        self._kill_at = math.inf
        self._applied_cancel: CancelAttempt | None = None
        self._reported: tuple[float | None, str] = None, ""
        self._next_progress_at = time.monotonic() + _FIRST_PROGRESS_S
        default_timeout_s = _DEFAULT_EXIT_TIMEOUT_S if phase is Phase.EXIT else math.inf
        timeout_s = command.timeout_s or default_timeout_s
        self._pulse = Pulse(machine.report, timeout_s, is_exit=phase is Phase.EXIT)

    def run(self, variables: Mapping[str, str]) -> ActionResult:
        self._output.fail_watch.forget()
        try:
            child = self.child = self._machine.launcher.start(
                self._command.arguments, variables, self._folder, self._stream.feed
            )
        except (CommandError, OSError, RuntimeError, ValueError) as error:
            self._pulse.end()
            return start_failure(error, self._output)
        self._request.has_started = True
        self._follow(child)
        self._pulse.end()
        self._clean_up(child)
        result = self._result(child)
        self._output.log.flush()
        # The task's own files may be as incomplete as its log, whatever its exit code says.
        if self._output.log.write_error and result.outcome is not Outcome.CANCELED:
            return log_failure(self._output.log.write_error, child.exit_code)
        return result

    def _follow(self, child: Child) -> None:
        launcher, meter = self._machine.launcher, self._machine.meter
        silence = Silence()
        while child.exit_code is None:
            self._output.log.flush()
            now = time.monotonic()
            stall_in_s = self._check_limits(child, now, silence.measure(self._stream.read_count))
            self._pulse.beat(now)
            wake_at = min(
                self._report_progress(now),
                self._pulse.next_at,
                self._kill_at if self._stopped_as else self._pulse.timeout_at,
            )
            wait_s = min(wake_at - now, stall_in_s, CHECK_INTERVAL_S, meter.next_sample_in_s())
            launcher.wait(max(0, wait_s))
            meter.sample()

    def _check_limits(self, child: Child, now: float, silent_s: float) -> float:
        """Stop or kill it if that is due. Returns the time left until it has stalled."""
        cancel, stall_s = self._request.cancel, self._request.stall_timeout_s
        if self._phase is Phase.EXIT:
            cancel, stall_s = None, 0
        if cancel is not self._applied_cancel and cancel:
            self._applied_cancel = cancel
            self._stop(child, ActionResult(Outcome.CANCELED), cancel.max_grace_s)
        if not self._stopped_as:
            if self._output.state.fault:
                self._stop(child, self._fault())
            elif now >= self._pulse.timeout_at:
                self._stop(child, ActionResult(Outcome.FAILED, None, TIMED_OUT, is_in_log=False))
            elif 0 < stall_s <= silent_s:
                cause = stall_message(stall_s)
                self._pulse.on_stall(cause)
                self._stop(child, ActionResult(Outcome.FAILED, None, cause, False, is_stalled=True))
        if now >= self._kill_at:
            self._kill_at = math.inf
            self._machine.launcher.kill(child)
            self._machine.tree.kill(spare=self._daemons)
        return stall_s - silent_s if stall_s and not self._stopped_as else math.inf

    def _stop(self, child: Child, result: ActionResult, max_grace_s: float | None = None) -> None:
        """The first reason decides the result. A later one can only shorten the grace period."""
        is_first, self._stopped_as = self._stopped_as is None, self._stopped_as or result
        grace_s = min(self._command.grace_s or 0, math.inf if max_grace_s is None else max_grace_s)
        kill_at = time.monotonic() + grace_s
        if not is_first and not kill_at < self._kill_at < math.inf:
            return
        self._kill_at = kill_at
        self._pulse.on_stop(kill_at)
        if self._command.grace_s is None:
            return
        end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + grace_s))
        with suppress(OSError):
            path = os.path.join(self._folder, "cancel_info.json")
            provide_file(path, f'{{"NotifyEnd": "{end}"}}'.encode())
        if is_first and not self._machine.launcher.notify(child):
            self._output.log.note(f"the system refused to send the task its notice ({_NOTICE})")
            self._output.log.flush()

    def _report_progress(self, now: float) -> float:
        """Returns when to call again."""
        state = self._output.state
        # An environment's percentage says nothing of the task's.
        present = state.percent if self._phase is Phase.TASK else None, state.status
        if present == self._reported or self._phase is Phase.EXIT:
            return math.inf
        if now < self._next_progress_at:
            return self._next_progress_at
        self._reported, self._next_progress_at = present, now + _PROGRESS_INTERVAL_S
        status = one_line(self._output.secrets.hide(state.status))
        self._machine.report(Progress(self._request.command.assign.attempt_id, present[0], status))
        return math.inf

    def _clean_up(self, child: Child) -> None:
        launcher = self._machine.launcher
        launcher.drain()
        ends_at = time.monotonic() + _LINGER_S
        while child.is_output_open and (left_s := ends_at - time.monotonic()) > 0:
            launcher.wait(left_s)
        if child.is_output_open:
            launcher.drain()
            self._stream.feed(b"")
        if self._phase is Phase.ENTER and self._result(child).outcome is Outcome.SUCCEEDED:
            self._stream.is_daemon = True
        elif self._machine.tree.kill(spare=self._daemons) or child.is_output_open:
            launcher.drain()
            launcher.close_output(child)

    def _result(self, child: Child) -> ActionResult:
        code, state = child.exit_code, self._output.state
        assert code is not None
        if stopped_as := self._stopped_as or (self._fault() if state.fault else None):
            return stopped_as._replace(exit_code=code, is_stopped=True)
        if code == 0:
            if (line := self._output.fail_watch.line) is None:
                return ActionResult(Outcome.SUCCEEDED, code)
            cause, is_in_log = f"a fail pattern matched: {line}", False
        elif state.fail_message:
            cause, is_in_log = self._output.secrets.hide(state.fail_message), True
        elif code < 0:
            cause, is_in_log = f"killed by {_signal_name(-code)}", False
        else:
            cause, is_in_log = f"exit code {code}", True
        return ActionResult(Outcome.FAILED, code, one_line(cause), is_in_log, is_deferrable=True)

    def _fault(self) -> ActionResult:
        cause = one_line(self._output.secrets.hide(self._output.state.fault))
        return ActionResult(Outcome.FAILED, None, cause, is_in_log=False)


def log_failure(error: OSError, exit_code: int | None) -> ActionResult:
    cause = f"the worker cannot write the log: {error.strerror}; check its data directory's disk"
    return ActionResult(Outcome.FAILED, exit_code, cause, is_in_log=False, is_hindered=True)


def _signal_name(number: int) -> str:
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"
