"""The small pictures that workers make of what tasks render."""

import asyncio
import re
from contextlib import suppress

from sqi.errors import NotFoundError
from sqi.model.task_ids import TaskKey
from sqi.protocol import api
from sqi.server.service.backend import Backend
from sqi.store import previews

_ID = re.compile(r"[0-9a-f-]{1,80}")


async def list_previews(
    backend: Backend, job_id: str, step_order: int, tasks: range, limit: int
) -> list[api.Preview]:
    rows = await backend.query(previews.list_previews, job_id, step_order, tasks, limit)
    return [
        api.Preview(id=preview_id, task_id=str(TaskKey(job_id, step_order, index)), name=name)
        for index, name, preview_id in rows
    ]


async def read_preview(backend: Backend, job_id: str, preview_id: str) -> bytes:
    """A JPEG."""
    if _ID.fullmatch(job_id) and _ID.fullmatch(preview_id):
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(backend.logs.preview_path(job_id, preview_id).read_bytes)
    raise NotFoundError(f"job {job_id!r} has no preview {preview_id!r}")
