"""A farm that a studio shares: lent workstations, wranglers' priorities and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("workers", sa.Column("lending", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("jobs", sa.Column("priority_set_by", sa.Text(), nullable=True))
    _add_notifications()


def _add_notifications() -> None:
    op.add_column(
        "jobs", sa.Column("is_errand", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column(
        "jobs", sa.Column("told_unmatched", sa.Text(), nullable=False, server_default="[]")
    )
    op.add_column("webhook_outbox", sa.Column("address_id", sa.Text(), nullable=True))
    op.add_column(
        "webhook_outbox", sa.Column("alert", sa.Text(), nullable=False, server_default="null")
    )
    op.create_index("webhook_outbox_by_address", "webhook_outbox", ["address_id", "sequence"])
    op.create_table(
        "notification_addresses",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("project", sa.Text(), nullable=True),
        sa.Column("occasions", sa.Text(), nullable=False),
        sa.Column("proxy_url", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("delivered_at", sa.Double(), nullable=True),
        sa.Column("failure_count", sa.Integer(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
    )
