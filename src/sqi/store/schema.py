"""The tables. A change here needs a migration, and a test checks that the two agree."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table

from sqi.model.catalog import AnyRecord
from sqi.model.files.manifest import FileEntry, SnapshotSummary
from sqi.model.fleets.launches import Batch
from sqi.model.frames.frame_links import FrameLink
from sqi.model.history import SubjectKind
from sqi.model.job_end import JobEnd
from sqi.model.job_inputs import JobInputs
from sqi.model.job_options import OPTIONS, Option
from sqi.model.lending.terms import Lending
from sqi.model.matching.capacity import Allotment
from sqi.model.matching.requirements import Requirements
from sqi.model.notifications import Alert, Occasion
from sqi.model.plan import StepPlan
from sqi.model.profile import WorkerProfile
from sqi.model.profile_changes import ProfileChange
from sqi.model.quarantine import Failure, Quarantine
from sqi.model.states import Approval, JobStatus, Outcome, Role, StepStatus
from sqi.model.step_usage import StepUsage
from sqi.model.task_space import Chunking, TaskSpace
from sqi.model.usage.entries import UsageEntry, UsageNames
from sqi.store.column_types import Choice, Indices, Json, Text

# The column of each job option. One is older than the option's present name.
OPTION_COLUMNS = {it.name: it.name for it in OPTIONS} | {"retry_delay_seconds": "retry_delay_s"}
_OPTION_TYPES = {bool: Boolean, int: Integer, str: Text, tuple: Json(tuple[str, ...])}


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _job_id(*, primary_key: bool = True) -> Column[str]:
    job = ForeignKey("jobs.id", ondelete="CASCADE")
    return Column("job_id", Text, job, primary_key=primary_key, nullable=False)


def _option_column(option: Option) -> Column[Any]:
    kind: Any = _OPTION_TYPES[option.kind]
    return Column(OPTION_COLUMNS[option.name], kind, nullable=option.default is None)


metadata = sa.MetaData()

_IS_UPLOADED = sa.text("snapshot_id IS NOT NULL")

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("name", Text),
    _required("farm_id", Text),
    _required("queue_id", Text),
    _required("owner", Text),
    _required("submitter", Text),
    _required("template_format", Text),
    *map(_option_column, OPTIONS),
    _required("awaiting", Json(tuple[str, ...])),
    Column("lacking", Json(tuple[str, ...]), nullable=False, server_default="[]"),
    Column("request_digest", Text),
    _required("status", Choice(JobStatus)),
    Column("park_reason", Text),
    Column("cancel_reason", Text),
    Column("was_paused", Boolean, nullable=False, server_default=sa.false()),
    _required("failed_attempts", Integer),
    _required("created_at", Double),
    _required("updated_at", Double),
    Column("started_at", Double),
    Column("completed_at", Double),
    Column("uncounted_s", Double, nullable=False, server_default="0"),
    Column("paths", Json(tuple[tuple[str, str], ...]), nullable=False, server_default="[]"),
    Column("approval", Choice(Approval), nullable=False, server_default="not_asked"),
    Column("revision", Integer, nullable=False, server_default="0"),
    Column("priority_set_by", Text),
    Column("is_errand", Boolean, nullable=False, server_default=sa.false()),
    Column("told_unmatched", Json(tuple[int, ...]), nullable=False, server_default="[]"),
    Column("snapshot_id", Text),
    Column("snapshot", Json(SnapshotSummary | None), nullable=False, server_default="null"),
    Index(
        "jobs_by_snapshot", "snapshot_id", sqlite_where=_IS_UPLOADED, postgresql_where=_IS_UPLOADED
    ),
    Index("jobs_by_status", "status", "created_at"),
    Index("jobs_by_creation", "created_at"),
    Index("jobs_by_completion", "completed_at"),
)

# What `jobs` holds as lists, for finding the ended jobs that depend on one that runs again.
job_dependencies = Table(
    "job_dependencies",
    metadata,
    _job_id(),
    Column("needed_id", Text, primary_key=True),
    _required("is_by_frame", Boolean),
    Index("job_dependencies_by_need", "needed_id"),
)

# Bulky and seldom changed, so kept apart from the rows that are rewritten and listed.
job_contents = Table(
    "job_contents",
    metadata,
    _job_id(),
    _required("template", Text),
    _required("parameters", Json(dict[str, str])),  # of the latest revision
    Column("inputs", Json(JobInputs | None), nullable=False, server_default="null"),
)

# The parameters of each revision but the latest.
job_revisions = Table(
    "job_revisions",
    metadata,
    _job_id(),
    Column("revision", Integer, primary_key=True),
    _required("parameters", Json(dict[str, str])),
)

step_contents = Table(
    "step_contents",
    metadata,
    _job_id(),
    Column("step_order", Integer, primary_key=True),
    _required("tasks", Json(TaskSpace)),
    _required("plan", Json(StepPlan)),
)

steps = Table(
    "steps",
    metadata,
    _job_id(),
    Column("step_order", Integer, primary_key=True),
    _required("name", Text),
    _required("depends_on", Json(tuple[int, ...])),
    _required("requirements", Json(Requirements)),
    _required("task_count", Integer),
    _required("chunking", Json(Chunking | None)),
    _required("status", Choice(StepStatus)),
    _required("skipped", Indices),
    Column("abandoned", Indices, nullable=False, server_default=""),
    Column("retired", Indices, nullable=False, server_default=""),
    Column("frame_links", Json(tuple[FrameLink, ...]), nullable=False, server_default="[]"),
    Column("seconds_per_task", Double, nullable=False, server_default="0"),
    _required("succeeded", Indices),
    _required("failed", Indices),
    _required("canceled", Indices),
    Column("has_reports", Boolean, nullable=False, server_default=sa.false()),
    Column("backoff_count", Integer, nullable=False, server_default="0"),
    Column("measured", Json(StepUsage), nullable=False, server_default="{}"),
    _required("updated_at", Double),
)

retry_states = Table(
    "setbacks",  # its name in the released schema
    metadata,
    _job_id(),
    Column("step_order", Integer, primary_key=True),
    Column("task_index", Integer, primary_key=True),
    _required("failures", Json(tuple[Failure, ...])),
    _required("loss_count", Integer),
    _required("retry_at", Double),
    _required("failed_on", Json(tuple[str, ...])),
    Column("lost_attempt_id", Text),
    Column("written_frames", Text, nullable=False, server_default=""),
    Column("exhausted_memory_mb", Integer, nullable=False, server_default="0"),
)

# Nobody looks successes up by their outcome, and leaving them out spares each commit many pages.
_NO_SUCCESS = sa.text("outcome IS NULL OR outcome <> 'succeeded'")

attempts = Table(
    "attempts",
    metadata,
    # SQLite numbers rows by itself only for a column of type INTEGER.
    Column("sequence", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("id", Text),
    _job_id(primary_key=False),
    _required("step_order", Integer),
    _required("task_index", Integer),
    _required("task_count", Integer),
    _required("worker_id", Text),
    _required("worker_name", Text),
    _required("allotment", Json(Allotment)),
    Column("revision", Integer, nullable=False, server_default="0"),
    _required("stopping", Boolean),
    Column("is_timed_out", Boolean, nullable=False, server_default=sa.false()),
    Column("outcome", Choice(Outcome)),
    Column("exit_code", sa.BigInteger),  # Windows uses all 32 bits, unsigned
    _required("message", Text),
    _required("started_at", Double),
    Column("ended_at", Double),
    Column("follows_id", Text),
    Column("run_seconds", Double),
    Column("cpu_seconds", Double),
    Column("peak_memory_mb", Integer),
    Column("peak_gpu_memory_mb", Integer),
    Column("is_out_of_memory", Boolean, nullable=False, server_default=sa.false()),
    Column("provisional_usage", Json(UsageEntry | None), nullable=False, server_default="null"),
    Index("attempts_by_id", "id", unique=True),
    Index("attempts_by_job", "job_id", "sequence"),
    Index("attempts_by_task", "job_id", "step_order", "task_index"),
    Index(
        "attempts_by_outcome",
        *("outcome", "job_id", "sequence"),
        sqlite_where=_NO_SUCCESS,
        postgresql_where=_NO_SUCCESS,
    ),
)

# The pictures themselves lie beside the logs. A frame that is rendered again replaces its own.
previews = Table(
    "previews",
    metadata,
    _job_id(),
    Column("step_order", Integer, primary_key=True),
    Column("task_index", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("id", Text),
)

outputs = Table(
    "outputs",
    metadata,
    _job_id(),
    Column("step_order", Integer, primary_key=True),
    Column("task_index", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),  # only orders the task's outputs
    Column("frame", sa.BigInteger),
    _required("path", Text),
    _required("size_bytes", sa.BigInteger),
)

# One row for each kind and text. It sums up its marks.
job_warnings = Table(
    "job_warnings",
    metadata,
    _job_id(),
    Column("number", Integer, primary_key=True),
    _required("kind", Text),
    _required("message", Text),
    _required("frames", Text),
    _required("mark_count", sa.BigInteger),
    _required("is_from_submission", Boolean),
)

# Which task has which of the job's warnings, and on which frame.
warning_marks = Table(
    "warning_marks",
    metadata,
    Column("sequence", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _job_id(primary_key=False),
    _required("step_order", Integer),
    _required("task_index", Integer),
    Column("frame", sa.BigInteger),
    _required("number", Integer),
    Index("warning_marks_by_task", "job_id", "step_order", "task_index"),
    Index("warning_marks_by_frame", "job_id", "number", "frame"),
)

# The blobs of the file store. Hashes and ids in these tables are ours, and need no cleaning.
packs = Table(
    "packs",
    metadata,
    Column("id", sa.Text, primary_key=True),
    _required("size_bytes", Integer),
    _required("created_at", Double),
    Column("review_at", Double),  # when to look for unused chunks in it
    Index("packs_by_review", "review_at"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("hash", sa.Text, primary_key=True),
    _required("pack_id", sa.Text),
    _required("position", Integer),
    _required("stored_bytes", Integer),  # of its record
    _required("size_bytes", Integer),
    Index("chunks_by_pack", "pack_id"),
    sqlite_with_rowid=False,
)

# Who has sent a chunk's content, and so may name it.
chunk_senders = Table(
    "chunk_senders",
    metadata,
    Column("hash", sa.Text, primary_key=True),
    Column("sender", Text, primary_key=True),
    sqlite_with_rowid=False,
)

chunk_uses = Table(
    "chunk_uses",
    metadata,
    Column("hash", sa.Text, primary_key=True),
    Column("scope", sa.Text, primary_key=True),  # the snapshot's id, or that of the output's job
    Column("user_id", sa.Text, primary_key=True),  # of the snapshot or the output
    Index("chunk_uses_by_user", "user_id"),
    sqlite_with_rowid=False,
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Text, primary_key=True),
    _required("sender", Text),
    _required("is_whole", Boolean),
    _required("kept_until", Double),  # even if no job names it
    _required("summary", Json(SnapshotSummary)),
    _required("guarded", Json(tuple[str, ...])),
    _required("manifest", sa.LargeBinary),
)

stored_outputs = Table(
    "stored_outputs",
    metadata,
    Column("sequence", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("id", sa.Text),
    Column("job_id", Text, ForeignKey("jobs.id", ondelete="SET NULL")),
    _required("step_order", Integer),
    _required("task_index", Integer),
    _required("task_count", Integer),
    _required("path_key", sa.Text),
    _required("size_bytes", sa.BigInteger),
    _required("entry", Json(FileEntry)),
    Index("stored_outputs_by_job", "job_id", "sequence"),
    Index("stored_outputs_by_path", "job_id", "path_key"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    _required("profile", Json(WorkerProfile)),
    _required("version", Text),
    _required("ip_address", Text),
    _required("incarnation", Text),
    Column("data_dir_id", Text, nullable=False, server_default=""),
    _required("disabled", Boolean),
    Column("is_away", Boolean, nullable=False, server_default=sa.false()),
    Column("lending", Json(Lending), nullable=False, server_default="{}"),
    _required("changes", Json(tuple[ProfileChange, ...])),
    _required("quarantines", Json(tuple[Quarantine, ...])),
    _required("registered_at", Double),
    _required("updated_at", Double),
)

fleets = Table(
    "fleets",
    metadata,
    Column("name", Text, primary_key=True),
    _required("launch_prefix", Text),
    _required("provider", Text),
    _required("digest", Text),
    _required("max_workers", Integer),
    _required("controller_host", Text),
    _required("profile", Json(WorkerProfile | None)),
    Column("lifetime_s", Double),
    _required("start_s", Double),
    _required("next_number", sa.BigInteger),
    _required("current_from", sa.BigInteger),
    _required("awaited", Indices),
    _required("batches", Json(tuple[Batch, ...])),
    _required("failure_count", Integer),
    _required("failure_words", Text),
    _required("retry_at", Double),
    _required("probing_from", sa.BigInteger),
)

records = Table(
    "records",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("body", Json(AnyRecord)),
)

# An entry outlives its subject, so that it can tell who deleted that.
history = Table(
    "history",
    metadata,
    Column("sequence", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("at", Double),
    Column("actor", Text),
    _required("subject_kind", Choice(SubjectKind)),
    _required("subject_id", Text),
    _required("subject_name", Text),
    _required("name_key", Text),
    _required("action", Text),
    _required("detail", Text),
    Index("history_by_subject", "subject_id", "sequence"),
    Index("history_by_kind", "subject_kind", "sequence", "actor"),
    Index("history_by_actor", "actor", "sequence", "subject_kind"),
    Index("history_by_name", "name_key", "subject_kind", "subject_id"),
)

USAGE_FIGURES = (
    "attempts",
    "failed_attempts",
    "cpu_seconds",
    "reserved_core_seconds",
    "unmeasured_core_seconds",
    "lost_core_seconds",
    "gpu_seconds",
)

# Sums by period and names. Floating point, so that no worker's figure can overflow one.
usage_totals = Table(
    "usage_totals",
    metadata,
    Column("level", Integer, primary_key=True),
    Column("day", Text, primary_key=True),
    Column("second", Integer, primary_key=True),
    Column("names_hash", sa.BigInteger, primary_key=True),
    *(Column(name, Text) for name in UsageNames._fields),
    *(_required(name, Double) for name in USAGE_FIGURES),
    sqlite_with_rowid=False,  # one tree to write, and not two
)

# What the webhook's receiver and the addresses have yet to accept. It outlives a deleted job.
webhook_outbox = Table(
    "webhook_outbox",
    metadata,
    Column("sequence", sa.BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("address_id", Text),  # None for the webhook
    _required("job_end", Json(JobEnd | None)),  # a row has either this or an alert
    Column("alert", Json(Alert | None), nullable=False, server_default="null"),
    _required("failure_count", Integer),
    _required("due_at", Double),
    Index("webhook_outbox_by_due", "due_at"),
    Index("webhook_outbox_by_address", "address_id", "sequence"),
)

notification_addresses = Table(
    "notification_addresses",
    metadata,
    Column("id", Text, primary_key=True),
    _required("url", Text),  # a secret
    _required("name", Text),
    _required("service", Text),
    Column("owner", Text),
    Column("project", Text),
    _required("occasions", Json(tuple[Occasion, ...])),
    _required("proxy_url", Text),
    _required("created_at", Double),
    Column("delivered_at", Double),
    _required("failure_count", Integer),
    _required("problem", Text),
)

# What every server of the farm must agree on, such as its certificate authority.
shared_values = Table(
    "shared_values",
    metadata,
    Column("name", Text, primary_key=True),
    _required("value", Text),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    _required("token_hash", Text),
    _required("is_link", Boolean),
    _required("expires_at", Double),
)

# At most one row: which of several servers schedules. Its times are the database's own.
leader = Table(
    "leader",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _required("epoch", sa.BigInteger),
    _required("server_id", Text),
    _required("url", Text),
    _required("pin", Text),
    _required("renewed_at", Double),
)

# Users' tokens, join tokens, and workers' own credentials, whose id is the worker's.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    _required("secret_hash", Text),
    _required("name", Text),
    _required("role", Choice(Role)),
    _required("is_credential", Boolean),
    _required("created_at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Index("tokens_by_hash", "secret_hash", unique=True),
)
