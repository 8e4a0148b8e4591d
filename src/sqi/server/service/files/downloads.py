"""A job's stored outputs, for whoever may read the job."""

import asyncio
import re

from sqi.errors import ConflictError, NotFoundError
from sqi.model.files.manifest import shared_depth
from sqi.model.files.paths import parts_of
from sqi.model.task_ids import TaskKey
from sqi.protocol.api import API_PREFIX
from sqi.protocol.files import Located, LocateRequest, StoredFile, StoredFiles
from sqi.server.files.tickets import Grant, ReadOutput, ReadZip
from sqi.server.runtime.backend import Backend
from sqi.store.files import outputs


async def list_files(
    backend: Backend, job_id: str, after: int, limit: int, task: TaskKey | None = None
) -> StoredFiles:
    _, depth = await _name_and_depth(backend, job_id)
    found = await backend.query(outputs.list_outputs, job_id, after, limit, task)
    items = [
        StoredFile(
            id=it.sequence,
            task_id=str(TaskKey(job_id, it.step_order, it.task_index)),
            path=it.entry.path,
            name="/".join(parts_of(it.entry.path)[depth:]),
            size_bytes=it.entry.size_bytes,
            is_executable=it.entry.is_executable,
            chunks=[(chunk.hash, chunk.size_bytes) for chunk in it.entry.chunks],
        )
        for it in found
    ]
    return StoredFiles(items=items)


async def sum_files(backend: Backend, job_id: str) -> tuple[int, int]:
    """Their count and their bytes."""
    return await backend.query(outputs.sum_outputs, job_id)


async def locate(backend: Backend, job_id: str, request: LocateRequest) -> Located:
    await _name_and_depth(backend, job_id)
    return Located(await asyncio.to_thread(backend.files.locate, [job_id], request))


async def file_link(backend: Backend, job_id: str, file_id: int) -> str:
    if not await backend.query(outputs.find_output, job_id, file_id):
        raise NotFoundError(f"the job has no file {file_id}; it may have been rendered again")
    return await _link(backend, ReadOutput(job_id, file_id))


async def zip_link(backend: Backend, job_id: str) -> str:
    name, depth = await _name_and_depth(backend, job_id)
    stem = re.sub(r"[^\w-]+", "-", name)[:60].strip("-")
    return await _link(backend, ReadZip(job_id, f"{stem}-{job_id[:8]}.zip".lstrip("-"), depth))


async def _link(backend: Backend, grant: Grant) -> str:
    return API_PREFIX + await asyncio.to_thread(backend.files.tickets.path_for, grant)


async def _name_and_depth(backend: Backend, job_id: str) -> tuple[str, int]:
    name, snapshot = await backend.view_job(job_id, lambda _, job: (job.name, job.snapshot))
    if snapshot is None:
        raise ConflictError(
            f"job {job_id[:8]} was submitted without --upload, so its outputs are where its "
            "workers wrote them; `sqi outputs` lists them"
        )
    return name, shared_depth(snapshot.outputs)
