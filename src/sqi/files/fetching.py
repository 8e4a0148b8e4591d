"""Fetching chunks, several ranges at a time, and verifying each."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Protocol

from sqi.errors import SqiError
from sqi.files.channel import Channel
from sqi.files.packs import Bytes, DamagedError, records_in
from sqi.model.files.manifest import Chunk
from sqi.protocol.files import MAX_HASHES, Located, LocateRequest

_THREAD_COUNT = 4
_BATCH_BYTES = 6 * 2**20
_MOST_TRIES = 4


class Cache(Protocol):
    def get(self, chunk: Chunk) -> bytes | None: ...

    def put(self, chunk_hash: str, content: Bytes) -> None: ...


def fetch(
    channel: Channel, locate_path: str, chunks: Iterable[Chunk], cache: Cache | None = None
) -> Generator[Bytes, None, None]:
    """The content of each chunk, in order. Close it, so that its threads end."""
    with ThreadPoolExecutor(_THREAD_COUNT, thread_name_prefix="fetch") as pool:
        going: deque[Future[list[Bytes]]] = deque()
        try:
            for batch in _batches(chunks):
                if len(going) == _THREAD_COUNT:
                    yield from _take_first(going)
                going.append(pool.submit(_fetch_batch, channel, locate_path, batch, cache))
            while going:
                yield from _take_first(going)
        finally:
            if going:
                channel.stop.set()  # or they would wait out an outage


def _take_first(going: deque[Future[list[Bytes]]]) -> list[Bytes]:
    wait([going[0]])  # it counts as going until it has ended
    return going.popleft().result()


def _batches(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    batch, size_bytes = [], 0
    for chunk in chunks:
        batch.append(chunk)
        size_bytes += chunk.size_bytes
        if size_bytes >= _BATCH_BYTES or len(batch) == MAX_HASHES:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch


def _fetch_batch(
    channel: Channel, locate_path: str, batch: list[Chunk], cache: Cache | None
) -> list[Bytes]:
    channel.pause()
    found: dict[str, Bytes | None] = {
        it.hash: cache.get(it) if cache else None for it in set(batch)
    }
    for try_count in range(_MOST_TRIES + 1):
        if not (wanted := [key for key, content in found.items() if content is None]):
            break
        if try_count == _MOST_TRIES:
            raise SqiError("what is fetched keeps arriving damaged; look at the server's log")
        request = LocateRequest(wanted, channel.is_direct, is_suspect=try_count > 1)
        for part in channel.ask(locate_path, Located, request).ranges:
            with suppress(DamagedError):
                for record in records_in(channel.read(part)):
                    if record.hash in found:
                        found[record.hash] = content = record.content()
                        if cache:
                            cache.put(record.hash, content)
    return [found[it.hash] or b"" for it in batch]
