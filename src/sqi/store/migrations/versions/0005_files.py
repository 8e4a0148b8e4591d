"""Files that travel with a job: the index of the file store, snapshots and stored outputs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("snapshot_id", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("snapshot", sa.Text(), nullable=False, server_default="null"))
    is_set = sa.text("snapshot_id IS NOT NULL")
    op.create_index(
        "jobs_by_snapshot", "jobs", ["snapshot_id"], sqlite_where=is_set, postgresql_where=is_set
    )
    op.create_table(
        "packs",
        *_required(id=sa.Text(), size_bytes=sa.Integer(), created_at=sa.Double()),
        sa.Column("review_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("packs_by_review", "packs", ["review_at"])
    op.create_table(
        "chunks",
        *_required(hash=sa.Text(), pack_id=sa.Text(), position=sa.Integer()),
        *_required(stored_bytes=sa.Integer(), size_bytes=sa.Integer()),
        sa.PrimaryKeyConstraint("hash"),
        sqlite_with_rowid=False,
    )
    op.create_index("chunks_by_pack", "chunks", ["pack_id"])
    op.create_table(
        "chunk_senders",
        *_required(hash=sa.Text(), sender=sa.Text()),
        sa.PrimaryKeyConstraint("hash", "sender"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "chunk_uses",
        *_required(hash=sa.Text(), scope=sa.Text(), user_id=sa.Text()),
        sa.PrimaryKeyConstraint("hash", "scope", "user_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("chunk_uses_by_user", "chunk_uses", ["user_id"])
    op.create_table(
        "snapshots",
        *_required(id=sa.Text(), sender=sa.Text(), is_whole=sa.Boolean(), kept_until=sa.Double()),
        *_required(summary=sa.Text(), guarded=sa.Text(), manifest=sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "stored_outputs",
        *_required(sequence=sa.BigInteger().with_variant(sa.Integer(), "sqlite"), id=sa.Text()),
        sa.Column("job_id", sa.Text(), nullable=True),
        *_required(step_order=sa.Integer(), task_index=sa.Integer(), task_count=sa.Integer()),
        *_required(path_key=sa.Text(), size_bytes=sa.BigInteger(), entry=sa.Text()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("sequence"),
    )
    op.create_index("stored_outputs_by_job", "stored_outputs", ["job_id", "sequence"])
    op.create_index("stored_outputs_by_path", "stored_outputs", ["job_id", "path_key"])


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]
