"""Cutting a file where its content says, so that an insertion changes only the chunk around it."""

from collections.abc import Iterator
from typing import BinaryIO

from pyfastcdc import FastCDC

from sqi.files.packs import Bytes
from sqi.model.files.manifest import MAX_CHUNK_BYTES

# Other sizes would cut at other places, and so share no chunks with what is stored.
_MIN_BYTES = 256 * 1024
_AVERAGE_BYTES = 1024 * 1024
_BLOCK_BYTES = 2 * MAX_CHUNK_BYTES


def cut(file: BinaryIO, size_bytes: int) -> Iterator[Bytes]:
    """The chunks of the file's first `size_bytes`. Each stays valid, without having been copied."""
    if size_bytes <= _MIN_BYTES:
        yield from filter(None, [file.read(size_bytes)])
        return
    cutter = FastCDC(_AVERAGE_BYTES, min_size=_MIN_BYTES, max_size=MAX_CHUNK_BYTES)
    offset = 0
    while offset < size_bytes:
        file.seek(offset)
        wanted_bytes = min(_BLOCK_BYTES, size_bytes - offset)
        block = memoryview(file.read(wanted_bytes))
        if len(block) < wanted_bytes:
            return  # it has shrunk
        chunks = [block[it.offset : it.offset + it.length] for it in cutter.cut_buf(block)]
        if offset + wanted_bytes < size_bytes:
            chunks.pop()  # the block's end has cut it
        offset += sum(map(len, chunks))
        yield from chunks
