"""The chunks that this worker has fetched. Each is verified whenever it is read."""

import os
import threading
import uuid
from collections import OrderedDict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sqi.files.packs import Bytes, hash_of
from sqi.model.files.manifest import Chunk

_MAX_CHUNKS = 300_000  # their list is in memory
_BLOCK_BYTES = 4096


class ChunkCache:
    """The least recently used go first. A disk that fails only makes it miss."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.size_bytes = 0
        self._folder = folder
        self._lock = threading.Lock()

    def get(self, chunk: Chunk) -> bytes | None:
        with self._lock:
            if chunk.hash not in self._sizes:
                return None
            self._sizes.move_to_end(chunk.hash)
        path = self._path(chunk.hash)
        with suppress(OSError):
            with open(path, "rb") as file:
                content = file.read(chunk.size_bytes)
            if hash_of(content) == chunk.hash:
                os.utime(path)  # for the order after a restart
                return content
        with self._lock:
            self._remove(chunk.hash)
        return None

    def put(self, chunk_hash: str, content: Bytes) -> None:
        size_bytes = _on_disk(len(content))
        if size_bytes > self.limit_bytes:
            return
        self.shrink_to(self.limit_bytes - size_bytes)
        path = self._path(chunk_hash)
        partial = path.with_name(uuid.uuid4().hex)
        try:
            if not path.parent.exists():
                self._folder.mkdir(mode=0o700, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return
        with self._lock:
            self.size_bytes += size_bytes - self._sizes.get(chunk_hash, 0)
            self._sizes[chunk_hash] = size_bytes
        self.shrink_to(self.limit_bytes)  # other threads have added theirs meanwhile

    def shrink_to(self, size_bytes: int) -> None:
        with self._lock:
            while self._sizes and (self.size_bytes > size_bytes or len(self._sizes) > _MAX_CHUNKS):
                self._remove(next(iter(self._sizes)))

    @cached_property
    def _sizes(self) -> OrderedDict[str, int]:
        """The oldest first."""
        found = []
        for path in self._folder.glob("??/*"):
            with suppress(OSError):
                if self._path(path.name) == path:
                    status = path.stat()
                    found.append((status.st_mtime, path.name, _on_disk(status.st_size)))
                else:
                    path.unlink()
        self.size_bytes = sum(size_bytes for *_, size_bytes in found)
        return OrderedDict(it[1:] for it in sorted(found))

    def _remove(self, chunk_hash: str) -> None:
        self.size_bytes -= self._sizes.pop(chunk_hash, 0)
        with suppress(OSError):
            self._path(chunk_hash).unlink()

    def _path(self, chunk_hash: str) -> Path:
        return self._folder / chunk_hash[:2] / chunk_hash


class ReadOnlyCache:
    """For when the disk has room for a job's files only once."""

    def __init__(self, cache: ChunkCache) -> None:
        self.get = cache.get

    def put(self, chunk_hash: str, content: Bytes) -> None:
        pass


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES
