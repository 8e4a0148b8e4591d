"""What the agent and a runner tell each other, as lines of JSON on the runner's stdin and stdout.

Both ends are the same installation, so these may change freely.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sqi.protocol.link import Assign, Finished, Progress, StallLimit
from sqi.protocol.plan_memory import PlanMemory

NO_THREAD_STATUS = 71  # the exit status of a runner that can start none
TIMED_OUT = "timed out: it ran for longer than the timeout in its template"
LOG_DELETED = "the end of its log may be missing: the worker's copy was deleted while it ran"
FAILED_EXIT = "failed-exit"  # the kind of the warning for an onExit that fails


class RunAttempt(Struct, frozen=True, tag=True):
    assign: Assign
    variables: dict[str, str]
    log_path: str
    note: str = ""  # the first line of the log
    # Unlike `variables`, these may differ between the tasks of one session.
    task_variables: dict[str, str] = {}
    # False if it answers the runner's report at once. An Alive would wake the agent for nothing.
    needs_answer: bool = True


class CancelAttempt(Struct, frozen=True, tag=True):
    attempt_id: str
    max_grace_s: float | None = None  # shortens the grace period that the template asks for


class CloseSession(Struct, frozen=True, tag=True):
    """End the kept session, logging to its last task. Otherwise the next attempt reuses it."""


class Alive(Struct, frozen=True, tag=True):
    """Sent before the runner acts on a RunAttempt or CloseSession, and while an action runs."""

    timeout_in_s: float | None = None  # of the action
    is_exiting: bool = False
    stall_cause: str = ""  # set once the action is being ended for its silence


class Hindered(Struct, frozen=True, tag=True):
    """Sent instead of Finished: the state of the worker decided the result. See `blame`."""

    result: Finished


class SessionKept(Struct, frozen=True, tag=True):
    """Sent instead of Finished: the task succeeded, and its session can run another."""

    result: Finished


class SessionClosed(Struct, frozen=True, tag=True):
    error: str = ""


Command = RunAttempt | CancelAttempt | StallLimit | CloseSession
Report = Alive | Progress | Finished | Hindered | SessionKept | SessionClosed


_encode = msgspec.json.Encoder().encode
_decode_command = msgspec.json.Decoder(Command).decode
_received_plans = PlanMemory()  # a runner has one agent
decode_report = msgspec.json.Decoder(Report).decode


def encode_line(message: Command | Report) -> bytes:
    return _encode(message) + b"\n"


class CommandEncoder:
    """For one runner. It leaves out a plan that the runner has."""

    def __init__(self) -> None:
        self._plans = PlanMemory()

    def encode(self, command: Command, *, needs_answer: bool = True) -> bytes:
        if isinstance(command, RunAttempt):
            assign = self._plans.abridge(command.assign)
            command = replace(command, assign=assign, needs_answer=needs_answer)
        return encode_line(command)


def decode_command(line: bytes) -> Command:
    """Every line must come through here, in order."""
    command: Command = _decode_command(line)
    if isinstance(command, RunAttempt):
        command = replace(command, assign=_received_plans.restore(command.assign))
    return command
