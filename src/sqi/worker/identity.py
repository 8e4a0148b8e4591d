"""A worker's data directory: the lock that one process holds, and the stored credential."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from sqi.connect.local import write_private_file
from sqi.errors import InputError
from sqi.protocol.api import Enrollment
from sqi.worker.folders import remove_folder

_FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Stored(_Version):
    worker_id: str
    credential: str


@contextmanager
def hold_data_dir(data_dir: Path) -> Iterator[None]:
    lock = filelock.FileLock(data_dir / "worker.lock", mode=0o600)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another worker is already running on the data directory {data_dir}. "
            "Stop it, or give this one its own with --data-dir."
        ) from None
    except OSError as error:
        raise unusable_data_dir(data_dir, error) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def temporary_data_dir() -> Iterator[Path]:
    try:
        data_dir = Path(tempfile.mkdtemp(prefix="sqi-worker-"))
    except OSError as error:
        raise unusable_data_dir(Path("in the temporary folder"), error) from None
    try:
        yield data_dir
    finally:
        remove_folder(data_dir)


def unusable_data_dir(data_dir: Path, error: OSError) -> InputError:
    return InputError(
        f"cannot use the data directory {data_dir}: {error}. "
        "Make it a folder that this user can write to, or choose another with --data-dir."
    )


class Identity:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "identity.json"
        self.enrollment = self._load()

    def replace(self, enrollment: Enrollment) -> None:
        stored = _Stored(_FORMAT, enrollment.worker_id, enrollment.credential)
        try:
            write_private_file(self._path, msgspec.json.encode(stored))
        except OSError as error:
            raise unusable_data_dir(self._path.parent, error) from None
        self.enrollment = enrollment

    def _load(self) -> Enrollment | None:
        try:
            content = self._path.read_bytes()
            if self._path.stat().st_mode & 0o077:  # a copied data directory may have lost its modes
                self._path.chmod(0o600)
            if msgspec.json.decode(content, type=_Version).format > _FORMAT:
                raise InputError(
                    f"{self._path} was written by a newer sqi-worker. "
                    "Upgrade this one, or choose another --data-dir."
                )
            stored = msgspec.json.decode(content, type=_Stored)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(
                f"{self._path} is damaged ({error}). Delete it to join the farm as a new worker."
            ) from None
        return Enrollment(worker_id=stored.worker_id, credential=stored.credential)
