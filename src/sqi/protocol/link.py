"""The worker link: one WebSocket, each frame a JSON array of these messages.

A worker trades its join token for a credential at ENROLL_PATH, then opens LINK_PATH with that
credential as its bearer token and says Hello. Only small pieces of log travel on the link; others
go to LOG_PATH, so that they never delay a heartbeat. Unknown fields are ignored, so a message
may gain a field with a default without a new PROTOCOL_VERSION.
"""

from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Struct

from sqi.model.attempt_usage import AttemptUsage
from sqi.model.lending.availability import Availability
from sqi.model.lending.terms import Lending
from sqi.model.matching.capacity import Allotment
from sqi.model.matching.requirements import Requirements
from sqi.model.paths import PathRule
from sqi.model.plan import Parameter, StepPlan
from sqi.model.profile import WorkerProfile
from sqi.model.states import Outcome
from sqi.model.task_report import TaskReport

PROTOCOL_VERSION = 1

ENROLL_PATH = "/api/v1/worker/enroll"  # POST, no body; answers api.Enrollment
LINK_PATH = "/api/v1/worker/link"
# PUT raw UTF-8 bytes with ?offset=N; answers api.LogReceipt. Sending bytes again is harmless.
# An offset past the stored end stores nothing, and the receipt says where to resume.
LOG_PATH = "/api/v1/worker/attempts/{attempt_id}/log"
# PUT a JPEG with ?name=FILE_NAME; numbers start at 0. Sending it again is harmless.
PREVIEW_PATH = "/api/v1/worker/attempts/{attempt_id}/previews/{number}"

MAX_LOG_BYTES = 256 * 1024 * 1024  # of one attempt; the worker's closing notes come on top
MAX_LOG_UPLOAD_BYTES = 1024 * 1024
MAX_LINKED_LOG_BYTES = 32 * 1024
SHORTEST_LOG_PAUSE_S = 0.25
MAX_PROBLEM_CHARS = 500  # the server cuts a longer one
MAX_PREVIEWS = 1000  # of one attempt
MAX_PREVIEW_BYTES = 256 * 1024
MAX_LINKED_PREVIEW_BYTES = 32 * 1024
MAX_PREVIEW_NAME_CHARS = 255
MAX_WORKER_FRAME_BYTES = 4 * 1024 * 1024
MAX_SERVER_FRAME_BYTES = 64 * 1024 * 1024


class Message(Struct, frozen=True, tag=True, kw_only=True):
    pass


class Heartbeat(Message, frozen=True):
    """Sent by the worker and echoed by the server, so that each notices the other's silence."""

    # Why the worker can take no work, such as a full disk. A change is sent at once.
    problem: str = ""


class Probe(Message, frozen=True):
    """Sent by the server and echoed at once, when another process claims this worker's identity."""


class AvailabilityChanged(Message, frozen=True):
    """Only if Welcome allows it."""

    availability: Availability
    sent_at: Annotated[float, msgspec.Meta(ge=0, le=1e11)]  # by the clock of its other moments


class Lend(Message, frozen=True):
    """What an admin has set for the worker. Sent after Welcome, and when it changes."""

    lending: Lending


class Hello(Message, frozen=True):
    protocol: int
    version: str
    incarnation: str  # random, and new each time the worker process starts
    profile: WorkerProfile
    attempts: tuple[str, ...]  # every attempt received and not yet acknowledged, ended or not
    draining: bool = False
    problem: str = ""  # as in Heartbeat
    # The same each time that a worker starts on this data directory, and another for a copy of it.
    data_dir_id: str = ""
    knows_stall_limits: bool = False  # an earlier worker could not decode a StallLimit
    holds_next_attempts: bool = False  # it knows `Assign.follows_id` and Withdraw
    remembers_plans: bool = False  # an Assign may leave out its plan; see `plan_memory`
    availability: AvailabilityChanged | None = None  # None from one that does not know Lend


class ProfileChanged(Message, frozen=True):
    profile: WorkerProfile


class Draining(Message, frozen=True):
    """The worker is about to stop and wants no more tasks."""


class Progress(Message, frozen=True):
    """The attempt runs. Sent when it starts and when the task reports; never stored."""

    attempt_id: str
    percent: float | None = None
    status: str = ""
    is_transferring: bool = False  # it fetches its inputs, or stores its outputs
    transfer_s: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0.0  # spent on that so far


class Finished(Message, frozen=True):
    """Sent only once the whole log is uploaded, and again on each link until acknowledged."""

    attempt_id: str
    outcome: Outcome
    exit_code: Annotated[int, msgspec.Meta(ge=-(2**32), le=2**32)] | None = None
    message: str = ""
    # The task succeeded, and its session, which has onExit actions to run, is kept for the
    # step's next task. The server may answer with EndSession instead of Acknowledge.
    session_is_open: bool = False
    report: TaskReport | None = None  # None if the task announced nothing
    is_stalled: bool = False  # it failed because it printed nothing for its stall timeout
    usage: AttemptUsage | None = None  # None if nothing ran, or the worker is too old to measure
    is_out_of_memory: bool = False  # why it failed
    was_only_held: bool = False  # it is RETURNED, and never started; see `Assign.follows_id`


class LogPiece(Message, frozen=True):
    """Like a PUT to LOG_PATH, at a fraction of the cost. An attempt sends one at a time."""

    attempt_id: str
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    content: Annotated[bytes, msgspec.Meta(max_length=MAX_LINKED_LOG_BYTES)]


class LogStored(Message, frozen=True):
    """Answers a LogPiece. Without a size the piece must go to LOG_PATH, which can say why not."""

    attempt_id: str
    stored_bytes: int | None = None
    pause_s: float = SHORTEST_LOG_PAUSE_S


class PreviewPiece(Message, frozen=True):
    """Like a PUT to PREVIEW_PATH, if Welcome allows it. An attempt sends one at a time."""

    attempt_id: str
    number: Annotated[int, msgspec.Meta(ge=0, lt=MAX_PREVIEWS)]
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_PREVIEW_NAME_CHARS)]
    jpeg: Annotated[bytes, msgspec.Meta(max_length=MAX_LINKED_PREVIEW_BYTES)]


class PreviewStored(Message, frozen=True):
    """Answers a PreviewPiece. One that was not stored must go to PREVIEW_PATH, which says why."""

    attempt_id: str
    is_stored: bool = False


class LogWanted(Message, frozen=True):
    """Somebody is reading the attempt's log, so the worker uploads it without delay."""

    attempt_id: str


class CheckRoots(Message, frozen=True):
    """The roots that the storage locations have for a worker that takes uploads."""

    roots: tuple[str, ...]


class AbsentRoots(Message, frozen=True):
    """Those of CheckRoots that are not mounted. Sent again when that changes."""

    roots: tuple[str, ...]


class Welcome(Message, frozen=True):
    heartbeat_interval_s: float
    worker_timeout_s: float
    silence_limit_s: float = 0  # when to look for another server; 0 means `worker_timeout_s`
    takes_previews: bool = False  # it knows PreviewPiece
    knows_lending: bool = False


class RefusalKind(StrEnum):
    UNKNOWN_CREDENTIAL = "unknown_credential"  # the only kind that enrolling again can cure
    REVOKED = "revoked"
    PROTOCOL = "protocol"
    DUPLICATE_IDENTITY = "duplicate_identity"
    TOO_LARGE = "too_large"
    BAD_MESSAGE = "bad_message"


class Refusal(Message, frozen=True):
    """The server closes the link after this."""

    kind: RefusalKind
    message: str


class Assign(Message, frozen=True):
    attempt_id: str
    job_id: str
    step_id: str  # with the job's revision, if it has any. A session serves only equal ones
    task_id: str
    plan: StepPlan
    task_parameters: dict[str, Parameter]
    allotment: Allotment
    requirements: Requirements = Requirements()
    path_rules: tuple[PathRule, ...] = ()
    frame: int | None = None  # if the attempt has exactly one
    written_frames: str = ""  # by earlier attempts that failed, such as 1-3,7
    skipped_frames: str = ""  # in the steps that this one depends on; written likewise
    stall_timeout_s: int = 0  # 0 for none
    job_name: str = ""  # the present one; the plan has that of the submission
    job_owner: str = ""
    job_project: str = ""
    attempt_number: int = 1
    # If set, the worker holds this attempt, and starts it when that one has succeeded.
    follows_id: str = ""
    snapshot_id: str = ""  # if files travel with the job


class Withdraw(Message, frozen=True):
    """Hand this attempt back if it is still held. One that has started goes on."""

    attempt_id: str


class StallLimit(Message, frozen=True):
    """Replaces the stall timeout of a running attempt. Its silence so far counts."""

    attempt_id: str
    stall_timeout_s: int


class Stop(Message, frozen=True):
    """End the attempt, then report it Finished as usual."""

    attempt_id: str
    reason: str
    is_timeout: bool = False  # the attempt will count as failed, so its log should say why
    is_urgent: bool = False  # somebody needs the machine, so the grace period is cut short


class EndSession(Message, frozen=True):
    """The step has no next task. Exit the environments, then report the attempt Finished again.

    So the last task's log holds their exit, and later steps start only after it.
    """

    attempt_id: str


class Acknowledge(Message, frozen=True):
    """The result is committed, or is of no use. Either way the worker may forget the attempt."""

    attempt_id: str
    was_last: bool = False  # of its step, so its session need not wait for another task


WorkerMessage = (
    Hello
    | Heartbeat
    | Probe
    | ProfileChanged
    | Draining
    | Progress
    | Finished
    | LogPiece
    | PreviewPiece
    | AbsentRoots
    | AvailabilityChanged
)
ServerMessage = (
    Welcome
    | Refusal
    | Heartbeat
    | Probe
    | Assign
    | Withdraw
    | StallLimit
    | Stop
    | EndSession
    | Acknowledge
    | LogStored
    | PreviewStored
    | LogWanted
    | CheckRoots
    | Lend
)

encode_frame = msgspec.json.Encoder().encode
decode_worker_frame = msgspec.json.Decoder(list[WorkerMessage]).decode
decode_server_frame = msgspec.json.Decoder(list[ServerMessage]).decode
