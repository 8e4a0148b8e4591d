"""The credential that a worker stores in its data directory."""

from pathlib import Path

import msgspec

from sqi.connect.local import write_private_file
from sqi.errors import InputError
from sqi.protocol.api import Enrollment

_FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Stored(_Version):
    worker_id: str
    credential: str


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
        try:
            self._write(enrollment)
        except OSError as error:
            raise unusable_data_dir(self._path.parent, error) from None
        self.enrollment = enrollment

    def restore(self) -> None:
        """Write the file again if it has been deleted."""
        if self.enrollment and not self._path.exists():
            self._write(self.enrollment)

    def _write(self, enrollment: Enrollment) -> None:
        stored = _Stored(_FORMAT, enrollment.worker_id, enrollment.credential)
        write_private_file(self._path, msgspec.json.encode(stored))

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
