"""Taking a user's files, and the snapshot that names them."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
import zstandard

from sqi.errors import BadRequestError, InputError
from sqi.files.packs import hash_of
from sqi.model.catalog import StorageLocation
from sqi.model.files.manifest import Manifest, SnapshotSummary, check_manifest, summarise
from sqi.model.files.paths import key_of, parts_of
from sqi.model.paths import held_roots, place_of
from sqi.model.states import Role
from sqi.protocol.files import FileStoreState, Missing, Stored
from sqi.scheduler.state import SchedulerState
from sqi.server.files.store import FileStore
from sqi.server.files.tickets import PutPacks
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Principal
from sqi.store.files import chunks, snapshots

_UNKNOWN = "snapshot_id: you have no such snapshot, or it went unused for a day; upload again"


async def describe_store(backend: Backend) -> FileStoreState:
    store, absent = backend.files, set(backend.links.absent_roots())
    stored_bytes = await backend.query(chunks.stored_bytes)
    return FileStoreState(
        stored_bytes=stored_bytes,
        quota_bytes=store.quota_bytes,
        room_bytes=await asyncio.to_thread(store.room_bytes, stored_bytes),
        shared_roots=await backend.view_farm(lambda state: _shared_roots(state, absent)),
    )


async def find_missing(backend: Backend, caller: Principal, hashes: list[str]) -> Missing:
    return await asyncio.to_thread(missing_for, backend.files, _sender(caller), hashes)


def missing_for(store: FileStore, sender: str, hashes: list[str]) -> Missing:
    missing = chunks.find_missing(store.database, sender, hashes)
    return Missing(missing, store.tickets.path_for(PutPacks(sender)))


async def create_snapshot(backend: Backend, caller: Principal, content: bytes) -> Stored:
    return await asyncio.to_thread(_save, backend.files, _sender(caller), content)


async def authorize_snapshot(backend: Backend, caller: Principal, snapshot_id: str) -> None:
    """Anyone can read a job's snapshot id, and a job of their own could read the files."""
    sender = await backend.query(snapshots.sender_of, snapshot_id)
    if sender is None or (sender != _sender(caller) and caller.role is not Role.ADMIN):
        raise InputError(_UNKNOWN)


@asynccontextmanager
async def holding(
    backend: Backend, snapshot_id: str | None
) -> AsyncIterator[SnapshotSummary | None]:
    """Keeps the snapshot until a job that is stored within the block does."""
    if snapshot_id is None:
        yield None
        return
    with backend.collector.sparing(snapshot_id):
        until = time.time() + chunks.UNUSED_LIFETIME_S
        if (summary := await backend.query(snapshots.keep_snapshot, snapshot_id, until)) is None:
            raise InputError(_UNKNOWN)
        yield summary
        await backend.query(snapshots.keep_snapshot, snapshot_id, time.time())


def _sender(caller: Principal) -> str:
    return f"user {caller.name}"


def _save(store: FileStore, sender: str, content: bytes) -> Stored:
    try:
        manifest = msgspec.json.decode(content, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"the body is no valid manifest: {error}") from None
    check_manifest(manifest)
    content = msgspec.json.encode(manifest)
    starts = tuple(key_of(parts_of(it.folder)) for it in manifest.outputs)
    read_only = (key_of(parts_of(it.path)) for it in manifest.files if not it.is_writable)
    new = snapshots.NewSnapshot(
        id=hash_of(msgspec.json.encode([sender, hash_of(content)])),
        sender=sender,
        manifest=zstandard.compress(content, 1),
        summary=summarise(manifest),
        guarded=tuple(it for it in read_only if it.startswith(starts)) if starts else (),
    )
    wanted = list({chunk for it in manifest.files for chunk in it.chunks})
    missing = snapshots.save_snapshot(store.database, new, wanted, time.time())
    return Stored(missing, "" if missing else new.id)


def _shared_roots(state: SchedulerState, absent: set[str]) -> list[str]:
    profiles = (it.profile for it in state.workers.values())
    places = {place_of(it) for it in profiles if it.takes_uploads}

    def is_shared(location: StorageLocation) -> bool:
        held = (held_roots([location], place) for place in places)
        return all(rules and rules[0].destination not in absent for rules in held)

    shared = filter(is_shared, state.catalog.all(StorageLocation))
    return sorted({root for location in shared for root in location.roots.values()})
