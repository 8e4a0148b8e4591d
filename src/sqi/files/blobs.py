"""Where packs lie: in a folder, or in an S3-compatible store."""

import errno
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from sqi.errors import InputError, NotFoundError, StoreFullError, UnavailableError
from sqi.extras import describe_missing_extra
from sqi.files.disk_room import disk_room_bytes
from sqi.files.packs import Bytes
from sqi.protocol.files import TICKET_LIFETIME_S

_PAST_THE_END = "status code: 416"


class Blobs(Protocol):
    name: str  # for messages

    def write(self, key: str, pieces: Sequence[Bytes]) -> None:
        """It is on the disk when this returns."""

    def read(self, key: str, offset: int, size_bytes: int) -> bytes:
        """Raises NotFoundError. A damaged blob may give too little."""

    def delete(self, key: str) -> None: ...

    def direct_url(self, key: str) -> str | None:
        """One that lets its holder read the blob for a while, without the server."""

    def room_bytes(self) -> int | None: ...


def pack_key(pack_id: str) -> str:
    return f"packs/{pack_id[:2]}/{pack_id}"


def open_blobs(setting: str) -> Blobs:
    return S3Blobs(setting) if setting.startswith("s3://") else FolderBlobs(Path(setting))


class FolderBlobs:
    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self._folder = folder

    def write(self, key: str, pieces: Sequence[Bytes]) -> None:
        path = self._folder / key
        with self._reporting_faults():
            new_folders = [it for it in path.parents if not it.exists()]
            for folder in reversed(new_folders):
                folder.mkdir(mode=0o700, exist_ok=True)
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "linux":  # or a large upload pushes the database out of memory
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            for made in (path, *new_folders):
                sync_folder(made.parent)

    def read(self, key: str, offset: int, size_bytes: int) -> bytes:
        with self._reporting_faults():
            try:
                with open(self._folder / key, "rb") as file:
                    file.seek(offset)
                    return file.read(size_bytes)
            except FileNotFoundError:
                raise NotFoundError(f"the file store has no {key}") from None

    def delete(self, key: str) -> None:
        with self._reporting_faults():
            (self._folder / key).unlink(missing_ok=True)

    def direct_url(self, key: str) -> None:
        return None

    def room_bytes(self) -> int:
        with self._reporting_faults():
            folder = self._folder.absolute()
            return disk_room_bytes(next(filter(Path.exists, (folder, *folder.parents))))

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreFullError(f"the disk of the file store {self.name} is full") from error
            raise UnavailableError(
                f"the file store {self.name} failed: {error.strerror}"
            ) from error


class S3Blobs:
    """Credentials, region and endpoint come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        try:
            import obstore
            from obstore.store import S3Store
        except ImportError:
            raise InputError(describe_missing_extra("file_store: S3", "s3")) from None
        self.name = url
        self._library = obstore
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        try:
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": endpoint.startswith("http://")},
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=20)},
            )
        except (obstore.exceptions.BaseError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"file_store: {cause}; write it like s3://BUCKET/FOLDER") from None

    def write(self, key: str, pieces: Sequence[Bytes]) -> None:
        with self._reporting_faults(key, is_write=True):
            self._store.put(key, b"".join(pieces), use_multipart=False)

    def read(self, key: str, offset: int, size_bytes: int) -> bytes:
        with self._reporting_faults(key):
            try:
                return bytes(self._store.get_range(key, start=offset, length=size_bytes))
            except self._library.exceptions.GenericError as error:
                if _PAST_THE_END in str(error):  # the library has no type for it
                    return b""
                raise

    def delete(self, key: str) -> None:
        with suppress(NotFoundError), self._reporting_faults(key):
            self._store.delete(key)

    def direct_url(self, key: str) -> str:
        with self._reporting_faults(key):
            return self._library.sign(self._store, "GET", key, timedelta(seconds=TICKET_LIFETIME_S))

    def room_bytes(self) -> None:
        return None

    @contextmanager
    def _reporting_faults(self, key: str, *, is_write: bool = False) -> Iterator[None]:
        try:
            yield
        except (self._library.exceptions.BaseError, OSError) as error:
            is_absent = isinstance(
                error, FileNotFoundError | self._library.exceptions.NotFoundError
            )
            if is_absent and not is_write:
                raise NotFoundError(f"the file store has no {key}") from None
            cause = str(error).partition("\n")[0].partition(": <?xml")[0][:300]
            raise UnavailableError(f"the file store {self.name} failed: {cause}") from error


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
