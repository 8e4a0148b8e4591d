"""What attempts used, sharing a worker, and attempts that wait on a worker behind another."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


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
    ):
        op.add_column("attempts", column)
