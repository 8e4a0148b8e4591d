"""What a worker may read and store for an attempt, for as long as the attempt is its own."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import chain

import zstandard

from sqi.errors import ConflictError, InputError, NotFoundError
from sqi.model.catalog import StorageLocation
from sqi.model.files.manifest import MAX_OUTPUT_FILES, FileEntry, SnapshotSummary, check_entries
from sqi.model.files.paths import key_of, parts_of, refusal
from sqi.model.paths import held_roots, place_of
from sqi.model.ranges import IndexSet
from sqi.protocol.files import AttemptInputs, Located, LocateRequest, Missing, Stored
from sqi.scheduler.entities import Attempt, Job, Step
from sqi.scheduler.graph.frame_ties import frame_source_ids, needs_of, whole_dependencies
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend
from sqi.server.service.files.uploads import missing_for
from sqi.store.files import outputs, snapshots
from sqi.store.files.outputs import OutputSource

_MOST_JOBS = 1000


async def read_manifest(backend: Backend, worker_id: str, attempt_id: str) -> bytes:
    async with _own(backend, worker_id, attempt_id) as (_, attempt):
        snapshot_id = attempt.step.job.snapshot_id or ""
    packed = await backend.query(snapshots.load_manifest, snapshot_id)
    return await asyncio.to_thread(zstandard.decompress, packed)


async def list_inputs(backend: Backend, worker_id: str, attempt_id: str) -> AttemptInputs:
    async with _own(backend, worker_id, attempt_id) as (state, attempt):
        sources, needed_ids = list(_sources(attempt)), _needed_ids(attempt.step.job)
        place = place_of(state.workers[worker_id].profile)
        locations = held_roots(state.catalog.all(StorageLocation), place)
    summaries = await backend.view_jobs(needed_ids, lambda _, job: job.snapshot)
    indirect = list(map(OutputSource, await _further_up(backend, needed_ids)))
    return AttemptInputs(
        indirect_files=await backend.query(outputs.outputs_of, indirect) if indirect else [],
        files=await backend.query(outputs.outputs_of, sources) if sources else [],
        roots=[place.folder for it in summaries if it for place in it.outputs],
        locations=locations,
    )


async def locate(
    backend: Backend, worker_id: str, attempt_id: str, request: LocateRequest
) -> Located:
    async with _own(backend, worker_id, attempt_id) as (_, attempt):
        job = attempt.step.job
        needed_ids = _needed_ids(job)
    scopes = [job.snapshot_id or "", job.id, *needed_ids, *await _further_up(backend, needed_ids)]
    return Located(await asyncio.to_thread(backend.files.locate, scopes, request))


async def find_missing(
    backend: Backend, worker_id: str, attempt_id: str, hashes: list[str]
) -> Missing:
    async with _own(backend, worker_id, attempt_id) as (_, attempt):
        sender = _sender(attempt.step.job)
    return await asyncio.to_thread(missing_for, backend.files, sender, hashes)


async def store_outputs(
    backend: Backend, worker_id: str, attempt_id: str, files: list[FileEntry]
) -> Stored:
    async with _own(backend, worker_id, attempt_id) as (_, attempt):
        if attempt.stopping:
            raise ConflictError("the attempt is being stopped, so its outputs are not wanted")
        job, task, task_count = attempt.step.job, attempt.task_key, attempt.task_count
    assert job.snapshot
    guarded = await backend.query(snapshots.load_guarded, job.snapshot_id or "")
    await asyncio.to_thread(_check_outputs, job.snapshot, guarded, files)
    return Stored(await backend.query(outputs.save_outputs, _sender(job), task, task_count, files))


@asynccontextmanager
async def _own(
    backend: Backend, worker_id: str, attempt_id: str
) -> AsyncIterator[tuple[SchedulerState, Attempt]]:
    async with backend.loop.reading() as state:
        worker = state.workers.get(worker_id)
        attempt = worker.attempts.get(attempt_id) if worker else None
        if attempt is None or attempt.step.job.snapshot is None:
            raise NotFoundError(f"this worker runs no attempt {attempt_id!r} of an uploaded job")
        yield state, attempt


def _sender(job: Job) -> str:
    return f"job {job.id}"  # so that another worker's attempt resumes, too


def _needed_ids(job: Job) -> list[str]:
    return [*job.options.depends_on, *frame_source_ids(job.options)]


async def _further_up(backend: Backend, job_ids: list[str]) -> list[str]:
    """The jobs that these depend on, however indirectly."""
    found, latest = dict.fromkeys(job_ids), job_ids
    while latest and len(found) < _MOST_JOBS:
        needed = await backend.view_jobs(latest, lambda _, job: _needed_ids(job))
        latest = [it for it in dict.fromkeys(chain(*needed)) if it not in found]
        found |= dict.fromkeys(latest)
    return list(found)[len(set(job_ids)) :]


def _sources(attempt: Attempt) -> Iterator[OutputSource]:
    """All that it depends on, however indirectly, but of a tie only the frames that it needs."""
    yield from map(OutputSource, attempt.step.job.options.depends_on)
    pending: list[tuple[Step, IndexSet | None]] = [(attempt.step, IndexSet([attempt.task_indices]))]
    seen: set[tuple[Step, str]] = set()
    while pending:
        step, tasks = pending.pop()
        earlier: list[tuple[Step, IndexSet | None]] = [
            (tie.source, None if tasks is None else needs_of(tie, tasks))
            for tie in step.frame_sources
            if step.job is attempt.step.job
        ]
        if step.job is attempt.step.job:
            earlier += [(step.job.steps[order], None) for order in whole_dependencies(step)]
        for source, needed in earlier:
            if (source, str(needed)) not in seen:
                seen.add((source, str(needed)))
                pending.append((source, needed))
                yield OutputSource(source.job.id, source.order, needed)


def _check_outputs(snapshot: SnapshotSummary, guarded: set[str], files: list[FileEntry]) -> None:
    if not 0 < len(files) <= MAX_OUTPUT_FILES:
        raise InputError(f"an attempt stores 1 to {MAX_OUTPUT_FILES:,} files; use smaller tasks")
    check_entries(files)
    for entry in files:
        parts = parts_of(entry.path)
        if key_of(parts) in guarded:
            raise refusal(entry.path, "is an input of the job, and no output may replace it")
        if not any(place.holds(parts) for place in snapshot.outputs):
            raise refusal(entry.path, "is not where the job's outputs go")
