"""The small pictures that workers make of what tasks render."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqi.errors import BadRequestError, ConflictError, NotFoundError
from sqi.model.task_ids import TaskKey
from sqi.protocol import api
from sqi.server.runtime.backend import Backend
from sqi.store import previews, queries

_ID = re.compile(r"[0-9a-f-]{1,80}")
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"


@dataclass(kw_only=True)
class Picture(api.Preview):
    is_outdated: bool  # its task has been started again since


async def store_preview(
    backend: Backend, worker_id: str, attempt_id: str, number: int, name: str, jpeg: bytes
) -> None:
    attempt = await backend.query(queries.find_attempt, attempt_id)
    if attempt is None or attempt.worker_id != worker_id:
        raise NotFoundError(f"this worker has no attempt {attempt_id!r}")
    task = attempt.task
    tried = await backend.task_attempts(task.job_id, task.step_order, [task.task_index])
    if any(other.number > attempt.number for other in tried[task.task_index]):
        raise ConflictError("the task has a later attempt, whose previews count")
    await keep_preview(backend, task, attempt.task_count, f"{attempt.id}-{number}", name, jpeg)


async def keep_preview(
    backend: Backend, task: TaskKey, task_count: int, preview_id: str, name: str, jpeg: bytes
) -> None:
    """For an attempt that is known to be its task's last."""
    # The server decodes nothing that a worker sends.
    if not (jpeg.startswith(_JPEG_START) and jpeg.endswith(_JPEG_END)):
        raise BadRequestError("a preview must be a whole JPEG")
    await asyncio.to_thread(backend.logs.write_preview, task.job_id, preview_id, jpeg)
    old_ids = await backend.query(previews.save_preview, task, task_count, name, preview_id)
    if old_ids is None:
        await asyncio.to_thread(backend.logs.delete_job, task.job_id)
        raise NotFoundError(f"there is no job {task.job_id!r}")
    for old_id in old_ids:
        await asyncio.to_thread(backend.logs.delete_preview, task.job_id, old_id)


async def list_job_previews(
    backend: Backend, job_id: str, limit: int, offset: int
) -> api.Page[api.Preview]:
    await backend.view_job(job_id, lambda _state, _job: None)
    rows, total = await backend.query(previews.list_job_previews, job_id, limit, offset)
    items = [api.Preview(id=key, task_id=str(task), name=name) for task, name, key in rows]
    return api.Page(items=items, total=total, limit=limit, offset=offset)


async def list_previews(
    backend: Backend, job_id: str, step_order: int, tasks: Sequence[int], limit: int
) -> list[Picture]:
    rows = await backend.query(previews.list_previews, job_id, step_order, tasks, limit)
    return [
        Picture(
            id=preview_id,
            task_id=str(TaskKey(job_id, step_order, index)),
            name=name,
            is_outdated=preview_id.rpartition("-")[0] != last_attempt_id,
        )
        for index, name, preview_id, last_attempt_id in rows
    ]


async def read_preview(backend: Backend, job_id: str, preview_id: str) -> bytes:
    """The preview as a JPEG file's bytes."""
    if _ID.fullmatch(job_id) and _ID.fullmatch(preview_id):
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(backend.logs.preview_path(job_id, preview_id).read_bytes)
    raise NotFoundError(f"job {job_id!r} has no preview {preview_id!r}")
