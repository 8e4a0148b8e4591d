"""The API's objects for files that travel with a job. Paths are below the API's prefix."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from sqi.model.files.manifest import FileEntry, Hash
from sqi.model.paths import PathRule

BLOBS_PATH = "/blobs"  # bulk data, for the holder of a ticket; every server answers by itself
ATTEMPT_PATH = "/worker/attempts/{attempt_id}/files"

MAX_HASHES = 2000  # in a question, and in a pack
MAX_PACK_BYTES = 16 * 2**20
MAX_MANIFEST_BYTES = 96 * 2**20
TICKET_LIFETIME_S = 900


class HashList(Struct):
    hashes: Annotated[list[Hash], Meta(max_length=MAX_HASHES)]


class Missing(Struct):
    hashes: list[str]
    put_path: str  # takes packs of them


class LocateRequest(HashList):
    is_direct: bool = True  # False for one who cannot reach the S3 store
    is_suspect: bool = False  # what was fetched was damaged, so the server looks too


class PackRange(Struct):
    """Whole records of a pack."""

    url: str  # a path on the server, or a URL that needs the Range header
    offset: int
    size_bytes: int


class Located(Struct):
    ranges: list[PackRange]


class Stored(Struct):
    """Nothing has been stored while `missing` has any. Send those, and ask again."""

    missing: list[str] = []
    id: str = ""


class OutputList(Struct):
    files: list[FileEntry]


class AttemptInputs(Struct):
    """What an attempt gets besides its job's manifest."""

    files: list[FileEntry]  # the outputs of what it depends on; the last with a path counts
    roots: list[str]  # their folders
    locations: list[PathRule]  # every root of the storage locations that the worker has
    indirect_files: list[FileEntry] = []  # of the jobs that those depend on


@dataclass(kw_only=True)
class FileStoreState:
    stored_bytes: int
    quota_bytes: int | None
    room_bytes: int | None  # by the quota and the disk; None without a limit
    shared_roots: list[str]  # of the storage locations that every worker has


@dataclass(kw_only=True)
class StoredFile:
    """An output in the farm's file store."""

    id: int  # rises with each file
    task_id: str
    path: str  # on the submitter's machine
    name: str  # that path, from the folder that holds all the job's outputs
    size_bytes: int
    is_executable: bool
    chunks: list[tuple[str, int]]  # hashes and sizes


@dataclass(kw_only=True)
class StoredFiles:
    items: list[StoredFile]


@dataclass(kw_only=True)
class DownloadedFile:
    path: Path
    is_new: bool  # False if it was there already
    set_aside: Path | None = None  # the new name of another file that stood in its place
