"""Reading files, and sending the chunks that the server lacks. Sending again resumes."""

import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from sqi.errors import ForbiddenError, SqiError
from sqi.files.channel import Channel
from sqi.files.chunking import cut
from sqi.files.packs import Bytes, PackWriter, hash_of
from sqi.model.files.manifest import Chunk, FileEntry
from sqi.protocol.files import MAX_HASHES, HashList, Missing, Stored

_THREAD_COUNT = 3
_PACK_BYTES = 8 * 2**20
_MOST_ROUNDS = 4
_CHANGED_PAUSE_S = 0.5


def stamp_of(status: os.stat_result) -> str:
    """Another whenever the content may be another."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


@dataclass(slots=True, eq=False)
class Source:
    path: str  # as the manifest names it
    open: Callable[[], BinaryIO]
    status: os.stat_result
    chunks: tuple[Chunk, ...] | None = None  # if they are known for that status
    is_writable: bool = False

    def entry(self) -> FileEntry:
        assert self.chunks is not None
        is_executable = os.name != "nt" and bool(self.status.st_mode & stat.S_IXUSR)
        return FileEntry(self.path, self.chunks, is_executable, self.is_writable)


class _Piece(NamedTuple):
    chunk: Chunk
    content: Bytes | None  # None for one of a file that was not read
    source: Source
    offset: int


class Sender:
    def __init__(
        self,
        channel: Channel,
        missing_path: str,
        on_progress: Callable[[int, int], None],
        on_read: Callable[[Source], None] = lambda _: None,
    ) -> None:
        """`on_progress` gets the bytes done and their total, and `on_read` each file once read."""
        self.sent_bytes = 0
        self._channel = channel
        self._missing_path = missing_path
        self._on_progress = on_progress
        self._on_read = on_read
        self._lock = threading.Lock()
        self._done_bytes = self._total_bytes = 0

    def store(self, sources: Sequence[Source], commit: Callable[[list[FileEntry]], Stored]) -> str:
        """The id that `commit` gives, once the server holds every chunk of the entries.

        Only the commit protects chunks from collection, so it may ask for some again.
        """
        for _ in range(_MOST_ROUNDS):
            self._send(sources)
            if changed := [it for it in sources if it.chunks is None]:
                self._channel.pause(_CHANGED_PAUSE_S)
            elif not (stored := commit([it.entry() for it in sources])).missing:
                return stored.id
        if changed:
            raise SqiError(
                f"{changed[0].path} keeps changing while it is read; "
                "wait until it has been written, and try again"
            )
        raise SqiError("the file store keeps losing what is sent; look at the server's log")

    def count_missing(self, sources: Sequence[Source], enough_bytes: int) -> int:
        """The bytes that `store` would send, before compression. It stops at `enough_bytes`."""
        missing_bytes = 0
        for batch in self._batches(sources):
            wanted = set(self._ask([it.chunk.hash for it in batch]).hashes)
            missing_bytes += sum(it.chunk.size_bytes for it in batch if it.chunk.hash in wanted)
            if missing_bytes >= enough_bytes:
                break
        return missing_bytes

    def _send(self, sources: Sequence[Source]) -> None:
        self._done_bytes, self._total_bytes = 0, sum(it.status.st_size for it in sources)
        self._advance(0)
        with ThreadPoolExecutor(_THREAD_COUNT, thread_name_prefix="send") as pool:
            going: deque[Future[None]] = deque()
            try:
                for batch in self._batches(sources):
                    if len(going) == _THREAD_COUNT:
                        going.popleft().result()
                    going.append(pool.submit(self._send_batch, batch))
                for future in going:
                    future.result()
            except (KeyboardInterrupt, SystemExit):
                self._channel.stop.set()  # or the threads would wait out an outage
                raise

    def _batches(self, sources: Sequence[Source]) -> Iterable[list[_Piece]]:
        batch: list[_Piece] = []
        held_bytes, seen = 0, set()
        for source in sources:
            for piece in self._read(source) if source.chunks is None else _known_pieces(source):
                if piece.chunk.hash in seen:
                    self._advance(piece.chunk.size_bytes)
                    continue
                seen.add(piece.chunk.hash)
                batch.append(piece)
                # Those that were not read count too, so that the threads share them out.
                held_bytes += piece.chunk.size_bytes // (1 if piece.content else 16)
                if held_bytes >= _PACK_BYTES or len(batch) == MAX_HASHES:
                    yield batch
                    batch, held_bytes = [], 0
        if batch:
            yield batch

    def _read(self, source: Source) -> Iterable[_Piece]:
        """Sets its chunks, unless it changes meanwhile."""
        chunks, offset = [], 0
        try:
            with source.open() as file:
                source.status = before = os.fstat(file.fileno())
                for content in cut(file, before.st_size):
                    self._channel.pause()
                    chunks.append(Chunk(hash_of(content), len(content)))
                    yield _Piece(chunks[-1], content, source, offset)
                    offset += len(content)
                after = os.fstat(file.fileno())
        except OSError as error:
            raise _unreadable(source, error) from error
        if offset == before.st_size and stamp_of(after) == stamp_of(before):
            source.chunks = tuple(chunks)
            self._on_read(source)

    def _send_batch(self, batch: list[_Piece]) -> None:
        missing = self._ask([it.chunk.hash for it in batch])
        asked_at_s, wanted = time.monotonic(), set(missing.hashes)
        self._advance(sum(it.chunk.size_bytes for it in batch if it.chunk.hash not in wanted))
        rest = deque(it for it in batch if it.chunk.hash in wanted)
        while rest:
            pack, content_bytes = PackWriter(), 0
            while rest and content_bytes < _PACK_BYTES:
                piece = rest.popleft()
                content_bytes += piece.chunk.size_bytes
                if content := piece.content or _read_again(piece):
                    pack.add(piece.chunk.hash, content)
            while pack.pieces:
                try:
                    self._channel.put(missing.put_path, pack.pieces)
                    break
                except ForbiddenError:
                    if time.monotonic() - asked_at_s < 1:
                        raise
                    missing, asked_at_s = self._ask([]), time.monotonic()  # the ticket has expired
            self._advance(content_bytes, pack.size_bytes)

    def _ask(self, hashes: list[str]) -> Missing:
        return self._channel.ask(self._missing_path, Missing, HashList(hashes))

    def _advance(self, done_bytes: int, sent_bytes: int = 0) -> None:
        with self._lock:
            self._done_bytes += done_bytes
            self.sent_bytes += sent_bytes
            self._on_progress(min(self._done_bytes, self._total_bytes), self._total_bytes)


def _known_pieces(source: Source) -> Iterable[_Piece]:
    offset = 0
    for chunk in source.chunks or ():
        yield _Piece(chunk, None, source, offset)
        offset += chunk.size_bytes


def _read_again(piece: _Piece) -> bytes | None:
    try:
        with piece.source.open() as file:
            file.seek(piece.offset)
            content = file.read(piece.chunk.size_bytes)
    except OSError as error:
        raise _unreadable(piece.source, error) from error
    if hash_of(content) == piece.chunk.hash:
        return content
    piece.source.chunks = None
    return None


def _unreadable(source: Source, error: OSError) -> SqiError:
    return SqiError(f"cannot read {source.path}: {error.strerror}")
