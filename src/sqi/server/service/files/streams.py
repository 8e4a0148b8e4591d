"""The bytes that a ticket lets its holder read. Opening and reading them blocks."""

from collections.abc import Iterator
from typing import NamedTuple

from sqi.errors import NotFoundError
from sqi.files.blobs import pack_key
from sqi.files.packs import Bytes
from sqi.model.files.paths import parts_of
from sqi.server.files.archive import zip_outputs
from sqi.server.files.store import FileStore
from sqi.server.files.tickets import ReadOutput, ReadRange, ReadZip
from sqi.store.files.outputs import find_output

_PIECE_BYTES = 2**20  # a slow reader holds about two of these


class Stream(NamedTuple):
    pieces: Iterator[Bytes]
    size_bytes: int | None = None
    file_name: str = ""


def open_stream(store: FileStore, grant: ReadRange | ReadOutput | ReadZip) -> Stream:
    if isinstance(grant, ReadRange):
        return Stream(_read_range(store, grant))
    if isinstance(grant, ReadZip):
        return Stream(zip_outputs(store, grant.job_id, grant.depth), None, grant.file_name)
    if not (output := find_output(store.database, grant.job_id, grant.sequence)):
        raise NotFoundError("that file has been replaced, or its job deleted; list the files again")
    entry = output.entry
    return Stream(store.contents(entry.chunks), entry.size_bytes, parts_of(entry.path)[-1])


def _read_range(store: FileStore, grant: ReadRange) -> Iterator[bytes]:
    """It ends early if the pack goes meanwhile. The reader then asks where the rest is."""
    end = grant.position + grant.size_bytes
    for start in range(grant.position, end, _PIECE_BYTES):
        try:
            yield store.blobs.read(pack_key(grant.pack_id), start, min(_PIECE_BYTES, end - start))
        except NotFoundError:
            store.require_own()
            return
