"""What the agent knows of one attempt, from its assignment until it may be forgotten."""

import asyncio
from dataclasses import dataclass, field

from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished, Progress
from sqi.worker.execution.execution import Execution
from sqi.worker.files.transfers import AttemptFiles
from sqi.worker.health import Health
from sqi.worker.preemption import PREEMPTED, as_cut_short


@dataclass(slots=True, eq=False)
class Attempt:
    id: str
    spool: str
    assign: Assign | None = None  # None for one that an earlier run left
    is_held: bool = False  # it waits for the success of the one that it follows
    follower: "Attempt | None" = None
    # The server counts it as held until it has the result of the one that it follows.
    is_muted: bool = False
    is_announced: bool = False  # its start is in the worker's log
    progress: Progress | None = None
    earlier_incident_count: int = 0  # of the worker's, when the attempt began
    interruption: tuple[Outcome, str] | None = None  # what to report if we cut it short
    is_timed_out: bool = False  # the interruption is the server's, at the timeout
    result: Finished | None = None
    session_error: str = ""
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
    has_left_session: asyncio.Event = field(default_factory=asyncio.Event)
    is_log_wanted: asyncio.Event = field(default_factory=asyncio.Event)
    upload: asyncio.Task[None] | None = None
    is_uploaded: bool = False  # the server has its previews, and its log up to the task's end
    is_acknowledged: bool = False
    files: AttemptFiles | None = None  # if files travel with its job
    transfer: asyncio.Task[None] | None = None  # it fetches them, or stores its outputs
    is_storing: bool = False
    is_vacating: bool = False  # it has had the notice that its workstation is needed

    @property
    def is_running(self) -> bool:
        return self.result is None or not self.has_left_session.is_set()

    @property
    def is_settled(self) -> bool:
        return self.is_acknowledged and self.result is not None

    @property
    def label(self) -> str:
        if not (assign := self.assign):
            return f"attempt {self.id}"
        return f"task {assign.task_id} of {assign.plan.job_name!r}, step {assign.plan.step_name!r}"

    def judge(self, execution: Execution, health: Health) -> Finished:
        """The result, given what happened to the worker while the task ran."""
        result = execution.result.result()
        if result.outcome is Outcome.SUCCEEDED:
            health.on_success()
            if result.message:  # perhaps of a deleted log, whose folder the next task needs
                health.check()
        elif execution.is_hindered and result.outcome is not Outcome.FAILED:
            health.report(result.message)
        elif result.outcome is Outcome.FAILED and not execution.is_hindered:
            health.check(is_thorough=True)
            if health.incident_count > self.earlier_incident_count:
                message = f"{result.message}, but meanwhile {health.last_incident}"
                result = replace(result, outcome=Outcome.LOST, message=message)
        return self.as_interrupted(result)

    def as_preempted(self, result: Finished) -> Finished:
        """The signal may have reached the task too, so its own ending says nothing."""
        self.interruption = self.interruption or (Outcome.RETURNED, PREEMPTED)
        return self.as_interrupted(as_cut_short(result))

    def as_interrupted(self, result: Finished) -> Finished:
        """A task that ended by itself just before it was interrupted keeps its true result."""
        if self.interruption and result.outcome in (Outcome.CANCELED, Outcome.LOST):
            outcome, reason = self.interruption
            return replace(result, outcome=outcome, message=reason)
        return result
