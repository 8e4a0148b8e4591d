"""A job's stored outputs and the store's use, for whoever may read jobs."""

import asyncio
import re
import time
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from sqi.errors import ConflictError, NotFoundError, SqiError
from sqi.model.files.manifest import shared_depth
from sqi.model.files.paths import parts_of
from sqi.model.task_ids import TaskKey
from sqi.protocol.api import API_PREFIX
from sqi.protocol.files import MAX_PACK_BYTES, Located, LocateRequest, StoredFile, StoredFiles
from sqi.server.files.tickets import Grant, ReadOutput, ReadZip
from sqi.server.runtime.backend import Backend
from sqi.store.files import chunks, outputs

_ROOM_WAIT_S = 0.2
_SILENT_AFTER_S = 5.0

# The latest question for the disk's room, with its time. A dead mount may never answer it.
_room_probes: WeakKeyDictionary[Backend, tuple[float, asyncio.Task[int | str | None]]]
_room_probes = WeakKeyDictionary()


@dataclass(frozen=True)
class StoreUse:
    stored_bytes: int
    quota_bytes: int | None
    room_bytes: int | None = None  # None without a limit, or if the store does not tell
    fault: str = ""

    @property
    def is_full(self) -> bool:
        """Packs are refused whole, so the last bytes are never used."""
        least_bytes = min(MAX_PACK_BYTES, self.stored_bytes)
        return self.room_bytes is not None and self.room_bytes < least_bytes


async def glance_at_store(backend: Backend) -> StoreUse | None:
    """None while it is empty. It neither fails nor waits for long if the store is unreachable."""
    store = backend.files
    if not (stored_bytes := await backend.query(chunks.stored_bytes)):
        return None

    def room_or_fault() -> int | str | None:
        try:
            return store.room_bytes(stored_bytes)
        except SqiError as error:
            return str(error)

    if backend not in _room_probes or _room_probes[backend][1].done():
        probe = asyncio.create_task(asyncio.to_thread(room_or_fault))
        _room_probes[backend] = time.monotonic(), probe
    asked_s, probe = _room_probes[backend]
    await asyncio.wait([probe], timeout=max(0, asked_s + _ROOM_WAIT_S - time.monotonic()))
    is_silent = time.monotonic() - asked_s > _SILENT_AFTER_S
    told = probe.result() if probe.done() else "the file store does not answer" * is_silent
    if isinstance(told, str):
        return StoreUse(stored_bytes, store.quota_bytes, fault=told)
    return StoreUse(stored_bytes, store.quota_bytes, told)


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
