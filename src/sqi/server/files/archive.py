"""A job's outputs as a zip, made while it is sent."""

import io
import stat
import time
import zipfile
from collections.abc import Iterator
from typing import Any

from sqi.model.files.paths import parts_of
from sqi.server.files.store import FileStore
from sqi.store.files.outputs import list_outputs

_PAGE_ITEMS = 500


class _Pipe(io.RawIOBase):
    """It cannot seek, so zipfile writes each size after its file."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(self._pieces[-1])

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def zip_outputs(store: FileStore, job_id: str, depth: int) -> Iterator[bytes]:
    """Not compressed, since frames are already."""
    pipe, after, names = _Pipe(), 0, set()
    with zipfile.ZipFile(pipe, "w") as archive:
        while page := list_outputs(store.database, job_id, after, _PAGE_ITEMS):
            for after, *_, entry in page:  # noqa: B007 (the next page starts after the last)
                # On Windows a colon would name a drive.
                name = "/".join(parts_of(entry.path)[depth:]).replace(":", "_")
                if name in names:  # it has been rendered again meanwhile
                    continue
                names.add(name)
                info = zipfile.ZipInfo(name, time.localtime()[:6])
                info.file_size = entry.size_bytes  # tells zipfile whether it needs ZIP64
                info.external_attr = (
                    stat.S_IFREG | (0o755 if entry.is_executable else 0o644)
                ) << 16
                with archive.open(info, "w") as file:
                    for content in store.contents(entry.chunks):
                        file.write(content)
                        yield pipe.drain()
    yield pipe.drain()
