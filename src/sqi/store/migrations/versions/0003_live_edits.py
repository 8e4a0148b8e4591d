"""What it takes to steer a live job: options, revisions, frame dependencies and history."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("timeout_seconds", "stall_timeout_seconds", "scout", "max_workers"):
        op.add_column("jobs", sa.Column(name, sa.Integer(), nullable=True))
    for name in ("depends_on_frames", "exclude", "only"):
        _add("jobs", name, sa.Text(), "[]")
    _add("jobs", "hold", sa.Boolean(), sa.false())
    _add("jobs", "approval", sa.Text(), "not_asked")
    _add("jobs", "revision", sa.Integer(), "0")
    _add("job_contents", "inputs", sa.Text(), "null")
    _add("steps", "abandoned", sa.Text(), "")
    # `skipped` was the name of these, and now means the tasks that somebody has skipped.
    op.execute("UPDATE steps SET abandoned = skipped, skipped = '' WHERE skipped <> ''")
    _add("steps", "retired", sa.Text(), "")
    _add("steps", "frame_links", sa.Text(), "[]")
    _add("steps", "seconds_per_task", sa.Double(), "0")
    _add("attempts", "revision", sa.Integer(), "0")
    _add("attempts", "is_timed_out", sa.Boolean(), sa.false())
    _add("workers", "is_away", sa.Boolean(), sa.false())
    op.create_table(
        "job_revisions",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("parameters", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "revision"),
    )
    op.create_table(
        "history",
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("subject_kind", sa.Text(), nullable=False),
        sa.Column("subject_id", sa.Text(), nullable=False),
        sa.Column("subject_name", sa.Text(), nullable=False),
        sa.Column("name_key", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_index("history_by_subject", "history", ["subject_id", "sequence"])
    op.create_index("history_by_kind", "history", ["subject_kind", "sequence", "actor"])
    op.create_index("history_by_actor", "history", ["actor", "sequence", "subject_kind"])
    op.create_index("history_by_name", "history", ["name_key", "subject_kind", "subject_id"])
    _add_job_dependencies()


def _add_job_dependencies() -> None:
    _add("jobs", "lacking", sa.Text(), "[]")
    _add("jobs", "was_paused", sa.Boolean(), sa.false())
    table = op.create_table(
        "job_dependencies",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("needed_id", sa.Text(), nullable=False),
        sa.Column("is_by_frame", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "needed_id"),
    )
    op.create_index("job_dependencies_by_need", "job_dependencies", ["needed_id"])
    waiting = op.get_bind().execute(sa.text("SELECT id, awaiting FROM jobs WHERE awaiting <> '[]'"))
    rows = [
        {"job_id": job_id, "needed_id": needed_id, "is_by_frame": False}
        for job_id, awaiting in waiting.all()
        for needed_id in set(json.loads(awaiting))
    ]
    op.bulk_insert(table, rows)
    # So that a job which was canceled with another comes back with it.
    op.execute(
        "UPDATE steps SET abandoned = canceled "
        "WHERE job_id IN (SELECT id FROM jobs WHERE cancel_reason IS NOT NULL)"
    )


def _add(
    table: str,
    name: str,
    kind: sa.Text | sa.Integer | sa.Double[float] | sa.Boolean,
    default: str | sa.False_,
) -> None:
    op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
