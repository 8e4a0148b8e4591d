"""A pack is a row of records, each a chunk after its hash, its stored size and its encoding.

Chunks travel and are stored in packs, so that a small file costs no request or fsync of its own.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import zstandard
from blake3 import blake3

from sqi.model.files.manifest import MAX_CHUNK_BYTES

Bytes = bytes | memoryview

_HEADER = struct.Struct(">32sIB")
_PLAIN, _ZSTD = 0, 1
_SAMPLE_BYTES = 16 * 1024
_WORTH_BELOW = 0.9


class DamagedError(ValueError):
    """The bytes are not the chunks that they claim to be."""


class Record(NamedTuple):
    hash: str
    whole: memoryview  # with its header

    def content(self) -> Bytes:
        """Verified against the hash."""
        content: Bytes = self.whole[_HEADER.size :]
        if self.whole[_HEADER.size - 1] == _ZSTD:
            try:
                if not 0 < zstandard.frame_content_size(content) <= MAX_CHUNK_BYTES:
                    raise DamagedError(f"chunk {self.hash} has a size that no chunk has")
                content = zstandard.ZstdDecompressor().decompress(content, allow_extra_data=False)
            except zstandard.ZstdError:
                raise DamagedError(f"chunk {self.hash} cannot be decompressed") from None
        if not 0 < len(content) <= MAX_CHUNK_BYTES or hash_of(content) != self.hash:
            raise DamagedError(f"chunk {self.hash} does not match its hash")
        return content


class PackWriter:
    def __init__(self) -> None:
        self.pieces: list[Bytes] = []
        self.size_bytes = 0
        self._compressor = zstandard.ZstdCompressor(level=1)

    def add(self, chunk_hash: str, content: Bytes) -> None:
        encoding = _PLAIN
        if packed := self._compressed(content):
            encoding, content = _ZSTD, packed
        self.pieces += _HEADER.pack(bytes.fromhex(chunk_hash), len(content), encoding), content
        self.size_bytes += _HEADER.size + len(content)

    def _compressed(self, content: Bytes) -> bytes | None:
        # Most textures are compressed already, and a sample tells so at a hundredth of the cost.
        if len(content) > 4 * _SAMPLE_BYTES:
            sample = content[len(content) // 2 :][:_SAMPLE_BYTES]
            if not self._compressed(sample):
                return None
        packed = self._compressor.compress(content)
        return packed if len(packed) < _WORTH_BELOW * len(content) else None


def hash_of(content: Bytes) -> str:
    return blake3(content).hexdigest()


def records_in(pack: Bytes) -> Iterator[Record]:
    rest = memoryview(pack)
    while rest:
        if len(rest) < _HEADER.size:
            raise DamagedError("the pack ends within a header")
        digest, size_bytes, encoding = _HEADER.unpack_from(rest)
        end = _HEADER.size + size_bytes
        if end > len(rest) or encoding not in (_PLAIN, _ZSTD):
            raise DamagedError("the pack ends within a chunk, or has an unknown encoding")
        yield Record(digest.hex(), rest[:end])
        rest = rest[end:]
