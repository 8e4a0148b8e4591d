"""Attempts and their logs."""

import asyncio
from dataclasses import replace

from sqi.errors import NotFoundError
from sqi.model.listing import PageRequest
from sqi.model.states import AttemptStatus, Outcome
from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.protocol.api import to_datetime
from sqi.scheduler.entities import step_of
from sqi.server.runtime.backend import Backend
from sqi.server.service.paging import page_of
from sqi.store import queries
from sqi.store.queries import AttemptRecord
from sqi.store.revisions import load_parameters_at

# A log cursor is the attempt's number times this, plus a byte offset. So it keeps rising when
# a task is tried again, and stays exact in JavaScript for millions of attempts.
_CURSORS_PER_ATTEMPT = 2**32

_STATUS_BY_OUTCOME = {
    None: AttemptStatus.RUNNING,
    Outcome.SUCCEEDED: AttemptStatus.SUCCEEDED,
    Outcome.CANCELED: AttemptStatus.CANCELED,
    Outcome.RETURNED: AttemptStatus.CANCELED,
}


async def get_attempt(backend: Backend, attempt_id: str) -> api.Attempt:
    (attempt,) = await _with_parameters(backend, [await _find(backend, attempt_id)])
    return attempt


async def list_task_attempts(backend: Backend, task_id: str) -> api.Attempts:
    return api.Attempts(items=await _with_parameters(backend, await _of_task(backend, task_id)))


async def list_job_attempts(
    backend: Backend, job_id: str, paging: PageRequest
) -> api.Page[api.Attempt]:
    chunked = await backend.view_job(
        job_id, lambda _, job: [it.order for it in job.steps if it.chunking]
    )
    records, total = await backend.query(queries.list_job_attempts, job_id, paging)
    for order in {it.task.step_order for it in records}.intersection(chunked):
        records = await _counting_chunks(backend, records, order)
    return page_of([_view(record) for record in records], total, paging)


async def read_task_log(backend: Backend, task_id: str, cursor: int, limit: int) -> api.LogPage:
    records = await _of_task(backend, task_id)
    if not records:
        return api.LogPage(items=[], after_nats_seq=cursor, limit=limit)
    return await _read_log(backend, records[-1], cursor, limit)


async def read_attempt_log(
    backend: Backend, attempt_id: str, cursor: int, limit: int
) -> api.LogPage:
    return await _read_log(backend, await _find(backend, attempt_id), cursor, limit)


async def start_of_tail(backend: Backend, task_id: str, cursor: int) -> int:
    """The cursor to follow a log from. Without a usable one, that is its newest attempt's start."""
    records = await _of_task(backend, task_id)
    newest = records[-1].number if records else 0
    is_usable = cursor > 0 and cursor // _CURSORS_PER_ATTEMPT <= newest
    return cursor if is_usable else newest * _CURSORS_PER_ATTEMPT


async def follow_task_log(
    backend: Backend, task_id: str, cursor: int, limit: int
) -> list[api.LogChunk]:
    """What comes after the cursor, finishing each attempt before the next."""
    for record in await _of_task(backend, task_id):
        if record.number >= cursor // _CURSORS_PER_ATTEMPT and (
            chunks := (await _read_log(backend, record, cursor, limit)).items
        ):
            return chunks
    return []


async def append_log(
    backend: Backend, worker_id: str, attempt_id: str, offset: int, content: bytes
) -> api.LogReceipt:
    record = await backend.query(queries.find_attempt, attempt_id)
    if record is None or record.worker_id != worker_id:
        raise NotFoundError(f"this worker has no attempt {attempt_id!r}")
    return await backend.log_intake.append(
        record.task, record.task_count, record.id, offset, content
    )


async def _find(backend: Backend, attempt_id: str) -> AttemptRecord:
    record = await backend.query(queries.find_attempt, attempt_id)
    if record is None:
        raise NotFoundError(f"there is no attempt {attempt_id!r}")
    if (await backend.contents.get(record.task.job_id, record.task.step_order)).tasks.is_adaptive:
        (record,) = await _counting_chunks(backend, [record], record.task.step_order)
    return record


async def _counting_chunks(
    backend: Backend, records: list[AttemptRecord], step_order: int
) -> list[AttemptRecord]:
    """Numbered as in their tasks' lists, which count chunks that began at an earlier task too."""
    indices = {it.task.task_index for it in records if it.task.step_order == step_order}
    found = await backend.task_attempts(records[0].task.job_id, step_order, sorted(indices))
    numbers = {(it.id, index): it.number for index, own in found.items() for it in own}
    return [
        replace(it, number=numbers.get((it.id, it.task.task_index), it.number)) for it in records
    ]


async def _of_task(backend: Backend, task_id: str) -> list[AttemptRecord]:
    task = parse_task_id(task_id)
    found = await backend.task_attempts(task.job_id, task.step_order, [task.task_index])
    records = found[task.task_index]
    if not records:
        await backend.view_job(task.job_id, lambda _, job: step_of(job, task))
    return records


async def _read_log(
    backend: Backend, attempt: AttemptRecord, cursor: int, limit: int
) -> api.LogPage:
    if attempt.outcome is None:
        backend.log_intake.note_reader(attempt.worker_id, attempt.id)
    first_cursor = attempt.number * _CURSORS_PER_ATTEMPT
    offset = min(max(0, cursor - first_cursor), _CURSORS_PER_ATTEMPT)
    pieces = await asyncio.to_thread(
        backend.logs.read, attempt.task.job_id, attempt.id, offset, limit
    )
    chunks = [
        api.LogChunk(
            id=f"{attempt.id}.{piece.end_offset}",
            task_id=str(attempt.task),
            attempt_id=attempt.id,
            seq_num=piece.end_offset,
            nats_seq=first_cursor + piece.end_offset,
            stream="stdout",  # OpenJD merges stderr into it
            data=piece.text,
            at=to_datetime(piece.written_at),
            received_at=to_datetime(piece.written_at),
        )
        for piece in pieces
    ]
    return api.LogPage(
        items=chunks, after_nats_seq=chunks[-1].nats_seq if chunks else cursor, limit=limit
    )


async def _with_parameters(backend: Backend, records: list[AttemptRecord]) -> list[api.Attempt]:
    """The records are of one job."""
    if not records:
        return []
    revisions = {it.revision for it in records}
    values = await backend.query(load_parameters_at, records[0].task.job_id, revisions)
    return [replace(_view(it), parameters=values[it.revision]) for it in records]


def _view(record: AttemptRecord) -> api.Attempt:
    return api.Attempt(
        id=record.id,
        task_id=str(record.task),
        task_count=record.task_count,
        attempt_number=record.number,
        status=_STATUS_BY_OUTCOME.get(record.outcome, AttemptStatus.FAILED),
        outcome=record.outcome,
        worker_id=record.worker_id,
        worker_name=record.worker_name,
        exit_code=record.exit_code,
        message=record.message or None,
        started_at=to_datetime(record.started_at),
        ended_at=to_datetime(record.ended_at),
        revision=record.revision,
        run_seconds=record.run_seconds,
        cpu_seconds=record.cpu_seconds,
        peak_memory_mb=record.peak_memory_mb,
        peak_gpu_memory_mb=record.peak_gpu_memory_mb,
        is_out_of_memory=record.is_out_of_memory,
    )
