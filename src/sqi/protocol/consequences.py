"""What deleting or revoking something would touch. `sqi` and the page say it in the same words."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from sqi.formatting import counted, some_of
from sqi.model.states import Role
from sqi.protocol.api import Token, Worker
from sqi.protocol.catalog import SeatHolder, UsagePool

WAY_BACK_IN = "A restart of sqi-server writes a new one to admin-token in its data directory."


def token_status(token: Token) -> Literal["active", "expired", "revoked"]:
    if token.revoked_at:
        return "revoked"
    return "expired" if token.expires_at and token.expires_at <= datetime.now(UTC) else "active"


def active_admins(tokens: Iterable[Token]) -> list[Token]:
    return [it for it in tokens if it.role == Role.ADMIN and token_status(it) == "active"]


def of_revoking_token(token: Token, tokens: Iterable[Token], own_id: str) -> list[str]:
    """Only what the admin may not expect: that they lock themselves out, or everybody."""
    if token.role != Role.ADMIN or token_status(token) != "active":
        return []
    lines = ["It is your own token, so you are signed out."] if token.id == own_id else []
    others = [it for it in active_admins(tokens) if it.id != token.id]
    if not others:
        lines.append(f"It is the only admin token, so nobody can make another. {WAY_BACK_IN}")
    elif all(it.expires_at for it in others):
        last_end = max(it.expires_at for it in others if it.expires_at)
        lines.append(f"The last other admin token ends on {last_end:%Y-%m-%d %H:%M} UTC.")
    return lines


def of_deleting_pool(pool: UsagePool, needing_job_count: int) -> list[str]:
    lines = []
    if pool.holders:
        lines.append(f"It has {counted(pool.in_use, 'seat')} in use. Running tasks go on.")
    if needing_job_count:
        lines.append(
            f"Tasks of {counted(needing_job_count, 'job')} need it, and will not start "
            "until there is a pool of this name again."
        )
    return lines + [_describe_holder(it) for it in pool.holders]


def _describe_holder(holder: SeatHolder) -> str:
    workers = some_of(list(holder.workers.values()))
    return (
        f"{holder.job_name} of {holder.owner} holds {counted(holder.seats, 'seat')} on {workers}."
    )


def of_deleting_queue(name: str, ended_job_count: int, worker_count: int) -> list[str]:
    """`worker_count` is of the workers that serve no other queue."""
    lines = []
    if ended_job_count:
        jobs = counted(ended_job_count, "ended job")
        lines.append(f"{jobs} of queue {name} will stay, but can run again only in another queue.")
    if worker_count:
        workers = counted(worker_count, "worker")
        lines.append(f"{workers} that can serve only queue {name} will get no work.")
    return lines


def of_dropping_worker(worker: Worker) -> list[str]:
    """For revoking one, or removing one that has only just gone."""
    if not worker.running_task_count:
        return []
    tasks = counted(worker.running_task_count, "task")
    return [f"The work so far on {tasks} is lost, and other workers start over."]
