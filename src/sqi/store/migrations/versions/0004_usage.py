"""What attempts used, sharing a worker, and attempts that wait on a worker behind another."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_NAMES = ("project", "owner", "queue", "worker")
_FIGURES = (
    "attempts",
    "failed_attempts",
    "cpu_seconds",
    "reserved_core_seconds",
    "unmeasured_core_seconds",
    "lost_core_seconds",
    "gpu_seconds",
)


def upgrade() -> None:
    op.add_column("jobs", sa.Column("tasks_per_worker", sa.Text(), nullable=True))
    op.add_column("steps", sa.Column("measured", sa.Text(), nullable=False, server_default="{}"))
    op.add_column(
        "setbacks",
        sa.Column("exhausted_memory_mb", sa.Integer(), nullable=False, server_default="0"),
    )
    for column in (
        sa.Column("follows_id", sa.Text(), nullable=True),
        sa.Column("run_seconds", sa.Double(), nullable=True),
        sa.Column("cpu_seconds", sa.Double(), nullable=True),
        sa.Column("peak_memory_mb", sa.Integer(), nullable=True),
        sa.Column("peak_gpu_memory_mb", sa.Integer(), nullable=True),
        sa.Column("is_out_of_memory", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("provisional_usage", sa.Text(), nullable=False, server_default="null"),
    ):
        op.add_column("attempts", column)
    op.create_table(
        "usage_totals",
        sa.Column("level", sa.Integer(), primary_key=True),
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("second", sa.Integer(), primary_key=True),
        sa.Column("names_hash", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.Text()) for name in _NAMES),
        *(sa.Column(name, sa.Double(), nullable=False) for name in _FIGURES),
        sqlite_with_rowid=False,
    )
