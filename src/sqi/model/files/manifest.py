"""A manifest: the files of a job as they were at its submission, and where it may write."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct

from sqi.errors import InputError
from sqi.model.files.paths import Parts, folded, is_windows, key_of, parts_of, refusal

MAX_FILES = 200_000
MAX_TOTAL_BYTES = 500 * 10**9
MAX_ROOTS = 100  # of each kind; every task gets a path mapping rule for each
MAX_OUTPUT_FILES = 10_000  # of one attempt
MAX_CHUNK_BYTES = 4 * 2**20

_MARK_COUNT = 8
_size_of = attrgetter("size_bytes")

Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]  # BLAKE3


class Chunk(Struct, frozen=True, array_like=True, gc=False):
    hash: Hash
    size_bytes: Annotated[int, Meta(ge=1, le=MAX_CHUNK_BYTES)]


class FileEntry(Struct, frozen=True, omit_defaults=True, gc=False):
    path: str
    chunks: tuple[Chunk, ...] = ()
    is_executable: bool = False
    is_writable: bool = False  # a task may replace this input, which makes it an output

    @property
    def size_bytes(self) -> int:
        return sum(map(_size_of, self.chunks))


class OutputPlace(Struct, frozen=True):
    """All in a folder, and below it, whose path from there starts with `prefix`."""

    folder: str
    prefix: str = ""

    def holds(self, parts: Parts) -> bool:
        prefix = folded([self.prefix]) if is_windows(parts) else self.prefix
        start, key = key_of(parts_of(self.folder)), key_of(parts)
        return key != start and key.startswith(start + prefix)


class Manifest(Struct, frozen=True, kw_only=True):
    files: tuple[FileEntry, ...] = ()
    folders: tuple[str, ...] = ()  # to make, though no file is in them
    links: tuple[str, ...] = ()  # inputs that stay on a storage location
    outputs: tuple[OutputPlace, ...] = ()
    roots: tuple[str, ...] = ()  # paths at and below these are mapped to the worker's copy
    kept: tuple[str, ...] = ()  # unless they are at or below one of these
    shared_roots: tuple[str, ...] = ()  # of the storage locations that a worker must have


class SnapshotSummary(Struct, frozen=True, kw_only=True):
    """What a job keeps in memory of its manifest."""

    file_count: int
    total_bytes: int
    outputs: tuple[OutputPlace, ...] = ()
    shared_roots: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()  # of its largest files; jobs that share one read much the same


def check_manifest(manifest: Manifest) -> None:
    check_limits(
        len(manifest.files) + len(manifest.folders) + len(manifest.links),
        sum(it.size_bytes for it in manifest.files),
    )
    for name in ("outputs", "roots", "kept", "shared_roots"):
        if len(getattr(manifest, name)) > MAX_ROOTS:
            raise InputError(
                f"the job has more than {MAX_ROOTS} paths under `{name}`; name their folders"
            )
    for path in (*manifest.roots, *manifest.kept, *manifest.shared_roots):
        parts_of(path)
    for place in manifest.outputs:
        if len(place.prefix) > 255 or {"/", "\\", "\0"} & set(place.prefix):
            raise refusal(place.prefix, "is not the start of a file's name")
    leaves = [*manifest.files, *map(FileEntry, manifest.links)]
    check_entries(leaves, [*manifest.folders, *(it.folder for it in manifest.outputs)])


def check_limits(file_count: int, total_bytes: int) -> None:
    advice = "name fewer, or keep some on a storage location"
    if file_count > MAX_FILES:
        raise InputError(f"the job has more than {MAX_FILES:,} files and folders; {advice}")
    if total_bytes > MAX_TOTAL_BYTES:
        raise InputError(f"the job's files are more than {MAX_TOTAL_BYTES // 10**9} GB; {advice}")


def check_entries(files: Iterable[FileEntry], folders: Iterable[str] = ()) -> None:
    """On any file system, no file may land on another, or stand where a folder must be."""
    seen: dict[str, FileEntry] = {}
    parents = set(map(parts_of, folders))
    for entry in files:
        parts = parts_of(entry.path)
        if len(parts) < 2:
            raise refusal(entry.path, "is no file's name")
        other = seen.setdefault(folded(parts), entry)
        # A scene from Windows may spell one file in two ways, and Linux then needs both.
        if other is not entry and not (
            is_windows(parts) and other.chunks == entry.chunks and other.path != entry.path
        ):
            cause = f"and {other.path} differ at most in case, so some systems have only one"
            raise refusal(entry.path, f"{cause}; rename either")
        parents.add(parts[:-1])
    for parts in {it[:depth] for it in parents for depth in range(2, len(it) + 1)}:
        if entry_there := seen.get(folded(parts)):
            raise refusal(
                entry_there.path, "is a file, and on some systems also a folder; rename it"
            )


def summarise(manifest: Manifest) -> SnapshotSummary:
    largest = nlargest(_MARK_COUNT, manifest.files, key=lambda it: it.size_bytes)
    return SnapshotSummary(
        file_count=len(manifest.files),
        total_bytes=sum(it.size_bytes for it in manifest.files),
        outputs=manifest.outputs,
        shared_roots=manifest.shared_roots,
        marks=tuple(it.chunks[len(it.chunks) // 2].hash[:16] for it in largest if it.chunks),
    )


def shared_depth(outputs: Sequence[OutputPlace]) -> int:
    """How many parts all the outputs have in common. Their short names leave these out."""
    columns = zip(*(parts_of(it.folder) for it in outputs), strict=False)
    return next(
        (depth for depth, names in enumerate(columns) if len(set(names)) > 1),
        min((len(parts_of(it.folder)) for it in outputs), default=0),
    )
