"""Runs one OpenJD action: its progress, cancellation, leftover processes and cause of failure."""

import re
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto

import psutil
from openjd.sessions import ActionState, ActionStatus, Session, SessionState

from sqi.model.states import Outcome
from sqi.model.time_limits import stall_message
from sqi.protocol.link import Progress
from sqi.worker.execution.processes import ProcessTree
from sqi.worker.execution.runner.blame import is_shortage
from sqi.worker.execution.runner.messages import TIMED_OUT, CancelAttempt, Report, RunAttempt
from sqi.worker.execution.runner.output import SessionOutput
from sqi.worker.execution.runner.relay import LINGER_S
from sqi.worker.execution.runner.stalls import Silence
from sqi.worker.execution.runner.throttle import Throttle
from sqi.worker.execution.runner.time_limits import Pulse, TimeLimits

_TICK_S = 0.05
_QUIET_TICK_S = 0.25
_QUIET_AFTER_S = 1.0
_PROGRESS_INTERVAL_S = 0.25
_MAX_MESSAGE_CHARS = 1000

# What /bin/sh prints when the library's wrapper script cannot start the command.
_EXEC_ERROR = re.compile(r"\.sh: (?:line )?\d+: (?:exec: )?(?P<command>.+?): [^:]+$")


@dataclass
class RunRequest:
    command: RunAttempt
    stall_timeout_s: int = 0  # this and the next are set by another thread
    cancel: CancelAttempt | None = None
    has_started: bool = False  # whether any process was started for it


class Phase(Enum):
    ENTER = auto()  # may leave daemons for the tasks to use
    TASK = auto()
    EXIT = auto()  # runs even after a cancel, and may be silent


@dataclass(frozen=True)
class ActionResult:
    outcome: Outcome
    exit_code: int | None = None
    cause: str = ""
    is_in_log: bool = True  # False if the cause has yet to be written to the log
    is_deferrable: bool = False  # whether a retry pattern may turn it into a deferral
    is_hindered: bool = False  # the cause is the worker's
    is_stalled: bool = False


def one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_MESSAGE_CHARS].encode(errors="backslashreplace").decode()


class Actions:
    def __init__(
        self, tree: ProcessTree, output: SessionOutput, report: Callable[[Report], None]
    ) -> None:
        self.tree = tree
        self.output = output
        self._report = report
        self._woken = threading.Event()
        self._launching = threading.Lock()
        self._final_status: ActionStatus | None = None

    def wake(self) -> None:
        self._woken.set()

    def forbid_launches(self) -> None:
        """Make sure that nothing starts between killing the tree and exiting."""
        self._launching.acquire(timeout=2)

    def on_status(self, _session_id: str, status: ActionStatus) -> None:
        """The session's callback, called from any thread."""
        if status.state is not ActionState.RUNNING:
            self._final_status = status
            self.wake()

    def run(
        self,
        session: Session,
        session_id: str,
        request: RunRequest,
        phase: Phase,
        start: Callable[[], object],
        limits: TimeLimits,
    ) -> ActionResult:
        if request.cancel and phase is not Phase.EXIT:
            return ActionResult(Outcome.CANCELED)
        if self.output.write_error and phase is not Phase.EXIT:
            return _log_write_failure(self.output.write_error, None)
        pulse = Pulse(limits, self._report, is_exit=phase is Phase.EXIT)
        pulse.beat()
        result = self._run_to_end(session, session_id, request, phase, start, pulse)
        pulse.end()
        request.has_started |= self.output.action_pid is not None
        error = result.cause if result.exit_code is None else self.output.library_error
        if result.outcome is Outcome.FAILED and is_shortage(error):
            cause = one_line(
                f"the worker cannot run a task: {error.removeprefix('cannot start: ')}"
            )
            result = replace(result, cause=cause, is_hindered=True)
        self.output.flush()
        # The task's own files may be as incomplete as its log, whatever its exit code says.
        if self.output.write_error and result.outcome is not Outcome.CANCELED:
            return _log_write_failure(self.output.write_error, result.exit_code)
        return result

    def _run_to_end(
        self,
        session: Session,
        session_id: str,
        request: RunRequest,
        phase: Phase,
        start: Callable[[], object],
        pulse: Pulse,
    ) -> ActionResult:
        daemons = self.tree.members()
        self._final_status = None
        self.output.begin_action()
        throttle = Throttle(self.tree)
        try:
            throttle.check(self.output.line_count, None)
            with self._launching:
                start()
        except (OSError, RuntimeError, ValueError) as error:
            cause = one_line(self.output.redact(f"cannot start: {error}", session_id))
            return ActionResult(Outcome.FAILED, cause=cause, is_in_log=False)

        applied_cancel: CancelAttempt | None = None
        silence, stall_cause = Silence(), ""
        reported = Progress(request.command.assign.attempt_id)
        next_report_at = next_tick_at = 0.0
        last_alive_at = last_line_at = time.monotonic()
        line_count, is_quiet = self.output.line_count, False
        while (status := self._wait_for_end(session, is_quiet)) is None:
            now = time.monotonic()
            if self.output.line_count != line_count:
                line_count, last_line_at = self.output.line_count, now
            is_quiet = now - last_line_at > _QUIET_AFTER_S and not request.cancel
            if (
                (cancel := request.cancel)
                and cancel is not applied_cancel
                and phase is not Phase.EXIT
            ):
                applied_cancel = cancel
                _cancel(session, cancel.max_grace_s)
                pulse.on_cancel(cancel)
            if now < next_tick_at:
                continue
            next_tick_at = now + _TICK_S / 2
            pulse.beat()
            is_ending = bool(applied_cancel or stall_cause)
            pid = self.output.action_pid
            throttle.check(self.output.line_count, pid)
            self.output.flush()
            if now >= next_report_at:
                progress = self._progress(reported, session.action_status, session_id, phase)
                if progress != reported:
                    reported, next_report_at = progress, now + _PROGRESS_INTERVAL_S
                    self._report(progress)
            if pid is not None:
                self.tree.reap(except_pid=pid)
            if pid is None or throttle.is_pausing or psutil.pid_exists(pid):
                last_alive_at = now
                silent_s = silence.measure(self.output.read_count + self.output.line_count)
                limit_s = 0 if phase is Phase.EXIT or is_ending else request.stall_timeout_s
                if 0 < limit_s <= silent_s:
                    stall_cause = stall_message(limit_s)
                    pulse.on_stall(stall_cause)
                    _cancel(session)
            elif now - last_alive_at > LINGER_S and (phase is not Phase.ENTER or is_ending):
                # The library would wait six seconds for a child that holds stdout open.
                self.tree.kill(spare=daemons)
                last_alive_at = now

        throttle.release()
        if phase is not Phase.ENTER or status.state is not ActionState.SUCCESS:
            self.tree.kill(spare=daemons)
        self.tree.reap()
        if stall_cause and status.state is ActionState.CANCELED:
            return ActionResult(
                Outcome.FAILED, status.exit_code, stall_cause, is_in_log=False, is_stalled=True
            )
        return self._result(status, session_id)

    def _wait_for_end(self, session: Session, is_quiet: bool) -> ActionStatus | None:
        was_over = session.state is not SessionState.RUNNING
        if self._final_status is None:
            self.output.on_next_line = self.wake if is_quiet else None
            self._woken.wait(_QUIET_TICK_S if is_quiet else _TICK_S)
            self._woken.clear()
        if self._final_status is None and was_over and (status := session.action_status):
            # The library can overwrite the end of a very short action with the status of its start.
            if status.state is ActionState.RUNNING:
                state = ActionState.SUCCESS if status.exit_code == 0 else ActionState.FAILED
                return replace(status, state=state)
            return status
        return self._final_status

    def _progress(
        self, last: Progress, status: ActionStatus | None, session_id: str, phase: Phase
    ) -> Progress:
        if status is None or phase is Phase.EXIT:
            return last
        # An environment's percentage says nothing of the task's.
        percent = status.progress if phase is Phase.TASK else None
        text = self.output.redact(status.status_message or "", session_id)
        return Progress(last.attempt_id, percent, one_line(text))

    def _result(self, status: ActionStatus, session_id: str) -> ActionResult:
        code = status.exit_code
        if status.state is ActionState.SUCCESS:
            if (line := self.output.fail_watch.line) is None:
                return ActionResult(Outcome.SUCCEEDED, code)
            cause = one_line(f"a fail pattern matched: {line}")
            return ActionResult(Outcome.FAILED, code, cause, is_in_log=False, is_deferrable=True)
        if status.state is ActionState.CANCELED:
            return ActionResult(Outcome.CANCELED, code)
        if status.state is ActionState.TIMEOUT:
            return ActionResult(Outcome.FAILED, code, TIMED_OUT, is_in_log=False)
        return replace(self._failure(status, session_id), is_deferrable=bool(code))

    def _failure(self, status: ActionStatus, session_id: str) -> ActionResult:
        code = status.exit_code
        if status.fail_message:
            cause = self.output.redact(status.fail_message, session_id)
            return ActionResult(Outcome.FAILED, code, one_line(cause))
        if code is None:
            cause = self.output.last_error or "the command could not be started"
            return ActionResult(Outcome.FAILED, code, one_line(cause))
        if code < 0:
            return ActionResult(
                Outcome.FAILED, code, f"killed by {_signal_name(-code)}", is_in_log=False
            )
        line = self.output.last_line
        is_from_wrapper = code in (126, 127) and line.startswith(str(self.tree.sessions_dir))
        if is_from_wrapper and (error := _EXEC_ERROR.search(line)):
            problem = "command not found" if code == 127 else "command cannot be executed"
            return ActionResult(Outcome.FAILED, code, one_line(f"{problem}: {error['command']}"))
        return ActionResult(Outcome.FAILED, code, f"exit code {code}")


def _log_write_failure(error: OSError, exit_code: int | None) -> ActionResult:
    cause = f"the worker cannot write the log: {error.strerror}; check its data directory's disk"
    return ActionResult(Outcome.FAILED, exit_code, cause, is_in_log=False, is_hindered=True)


def _cancel(session: Session, max_grace_s: float | None = None) -> None:
    limit = None if max_grace_s is None else timedelta(seconds=max_grace_s)
    with suppress(RuntimeError):  # the action has just ended
        session.cancel_action(time_limit=limit)


def _signal_name(number: int) -> str:
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"
