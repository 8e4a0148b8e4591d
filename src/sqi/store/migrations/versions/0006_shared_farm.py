"""A farm that a studio shares: lent workstations, wranglers' priorities and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("workers", sa.Column("lending", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("jobs", sa.Column("priority_set_by", sa.Text(), nullable=True))
