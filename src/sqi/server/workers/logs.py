"""An append-only log for each attempt, and its previews beside it. Every method blocks."""

import codecs
import logging
import os
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqi.connect.local import make_private_folder, private_opener
from sqi.errors import UnavailableError
from sqi.protocol.link import MAX_LOG_BYTES
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

LOG_FOLDER = "logs"  # in the data directory, unless `log_dir` says otherwise

_CHUNK_BYTES = 64 * 1024
_PAGE_BYTES = 1024 * 1024
_LOCK_COUNT = 64
_MOST_STORED_BYTES = MAX_LOG_BYTES + 1024 * 1024


@dataclass(frozen=True, slots=True)
class LogText:
    text: str
    end_offset: int
    written_at: float


class LogFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._throttled_log = ThrottledLog(logger)
        # An upload that timed out can still be under way when its repeat arrives.
        self._locks = [threading.Lock() for _ in range(_LOCK_COUNT)]

    def append(self, job_id: str, attempt_id: str, offset: int, content: bytes) -> int:
        """Store the part of `content` that is new, and return the log's size."""
        path = self.path(job_id, attempt_id)
        content = content[: max(0, _MOST_STORED_BYTES - offset)]
        try:
            make_private_folder(path.parent)
            lock = self._locks[hash(attempt_id) % _LOCK_COUNT]
            with lock, open(path, "ab", opener=private_opener) as file:
                if offset <= file.tell() < offset + len(content):
                    file.write(content[file.tell() - offset :])
                    file.flush()
                # Also for a repeat, whose first copy may have been written and never synced.
                os.fsync(file.fileno())
                return file.tell()
        except OSError as error:
            self._throttled_log.error(
                f"cannot write task logs in {self._root}: {error.strerror}; "
                "workers keep them, and their results, until that is mended"
            )
            raise UnavailableError(f"the server cannot write {path}: {error.strerror}") from error

    def read(self, job_id: str, attempt_id: str, offset: int, limit: int) -> list[LogText]:
        """Up to `limit` pieces, which end at line ends wherever the log allows."""
        pieces: list[LogText] = []
        try:
            with self.path(job_id, attempt_id).open("rb") as file:
                written_at = os.fstat(file.fileno()).st_mtime
                while len(pieces) < min(limit, _PAGE_BYTES // _CHUNK_BYTES):
                    file.seek(offset)
                    text, used_bytes = _whole_text(file.read(_CHUNK_BYTES))
                    if not used_bytes:
                        break
                    offset += used_bytes
                    pieces.append(LogText(text, offset, written_at))
        except FileNotFoundError:
            pass  # the attempt has printed nothing
        return pieces

    def write_preview(self, job_id: str, preview_id: str, jpeg: bytes) -> None:
        path = self.preview_path(job_id, preview_id)
        draft = path.with_suffix(".partial")
        try:
            make_private_folder(path.parent)
            with self._locks[hash(preview_id) % _LOCK_COUNT]:
                with open(draft, "wb", opener=private_opener) as file:
                    file.write(jpeg)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise UnavailableError(f"the server cannot write {path}: {error.strerror}") from error

    def delete_preview(self, job_id: str, preview_id: str) -> None:
        with suppress(OSError):  # it goes with its job at the latest
            self.preview_path(job_id, preview_id).unlink()

    def delete_job(self, job_id: str) -> None:
        shutil.rmtree(self._job_dir(job_id), ignore_errors=True)

    def close_to_others(self) -> None:
        """Earlier releases left the folders of jobs open, wherever the root was."""
        for folder in self._root.glob("[0-9a-f][0-9a-f]"):
            with suppress(OSError):
                if any(folder.glob(f"{folder.name}??????-*")):  # the root may hold other things too
                    folder.chmod(0o700)

    def _job_dir(self, job_id: str) -> Path:
        return self._root / job_id[:2] / job_id

    def preview_path(self, job_id: str, preview_id: str) -> Path:
        return self._job_dir(job_id) / f"{preview_id}.jpg"

    def path(self, job_id: str, attempt_id: str) -> Path:
        return self._job_dir(job_id) / f"{attempt_id}.log"


def _whole_text(block: bytes) -> tuple[str, int]:
    if len(block) == _CHUNK_BYTES:
        block = block[: block.rfind(b"\n") + 1] or block
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(block)
    unfinished_character, _ = decoder.getstate()
    return text, len(block) - len(unfinished_character)
