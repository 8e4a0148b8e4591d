"""Outputs and warnings that tasks announce, and more facts about jobs, steps and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("cancel_reason", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("uncounted_s", sa.Double(), nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("paths", sa.Text(), nullable=False, server_default="[]"))
    op.add_column(
        "steps", sa.Column("backoff_count", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("workers", sa.Column("data_dir_id", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "steps", sa.Column("has_reports", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "setbacks", sa.Column("written_frames", sa.Text(), nullable=False, server_default="")
    )
    op.create_table(
        "outputs",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("step_order", sa.Integer(), nullable=False),
        sa.Column("task_index", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("frame", sa.BigInteger(), nullable=True),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("size_bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "step_order", "task_index", "position"),
    )
    op.create_table(
        "job_warnings",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("frames", sa.Text(), nullable=False),
        sa.Column("mark_count", sa.BigInteger(), nullable=False),
        sa.Column("is_from_submission", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job_id", "number"),
    )
    op.create_table(
        "warning_marks",
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("step_order", sa.Integer(), nullable=False),
        sa.Column("task_index", sa.Integer(), nullable=False),
        sa.Column("frame", sa.BigInteger(), nullable=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_index(
        "warning_marks_by_task", "warning_marks", ["job_id", "step_order", "task_index"]
    )
    op.create_index("warning_marks_by_frame", "warning_marks", ["job_id", "number", "frame"])
