"""The worker's record of attempts that the server has not acknowledged yet.

Each attempt has two files. `<id>.journal` gains a line of JSON before the attempt starts and
another when it has a result; `<id>.log` is its log spool. Neither is synced: they outlive any
crash of the worker, and after a power cut a missing result makes the attempt lost, which is right,
because the task's own files may be missing too.
"""

import logging
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from sqi.errors import InputError
from sqi.protocol.link import Finished

logger = logging.getLogger(__name__)

_FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Entry(msgspec.Struct, frozen=True):
    result: Finished | None
    format: int = _FORMAT


class Journal:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "attempts"
        self.make_folder()

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.folder.chmod(0o700)  # a copied data directory may have lost its modes

    def log_path(self, attempt_id: str) -> Path:
        return self._path(attempt_id, ".log")

    def recover(self) -> dict[str, Finished | None]:
        """The attempts that an earlier run left, with None for those that had no result.

        Raises InputError, with nothing changed, if a newer sqi-worker wrote any of them.
        """
        results = {unquote(path.stem): _read_result(path) for path in self.folder.glob("*.journal")}
        for spool in self.folder.glob("*.log"):
            if unquote(spool.stem) not in results:
                _remove(spool)
        return results

    def record_start(self, attempt_id: str) -> None:
        self._append(attempt_id, _Entry(None))

    def record_result(self, result: Finished) -> None:
        try:
            # This is read only after a restart, which has ended the session.
            self._append(result.attempt_id, _Entry(replace(result, session_is_open=False)))
        except OSError as error:
            # Reporting it is still right. Only a crash before the answer would lose it.
            logger.warning("cannot record the result of attempt %s: %s", result.attempt_id, error)

    def add_note(self, attempt_id: str, text: str) -> None:
        """Append a line to the log of an attempt that no runner is writing."""
        with suppress(OSError), self.log_path(attempt_id).open("ab") as spool:
            spool.write(f"sqi: {text}\n".encode(errors="backslashreplace"))

    def forget(self, attempt_id: str) -> None:
        _remove(self._path(attempt_id, ".journal"))
        _remove(self.log_path(attempt_id))

    def _append(self, attempt_id: str, entry: _Entry) -> None:
        with self._path(attempt_id, ".journal").open("ab") as file:
            # The newline comes first, so that a torn line never spoils the next.
            file.write(b"\n" + msgspec.json.encode(entry))

    def _path(self, attempt_id: str, suffix: str) -> Path:
        return self.folder / (quote(attempt_id, safe="") + suffix)


def _read_result(path: Path) -> Finished | None:
    lines = path.read_bytes().splitlines()
    for line in lines:
        with suppress(ValueError):
            if msgspec.json.decode(line, type=_Version).format > _FORMAT:
                raise InputError(
                    f"{path} was written by a newer sqi-worker. "
                    "Upgrade this one, or choose another --data-dir."
                )
    for line in reversed(lines):
        with suppress(ValueError):
            return msgspec.json.decode(line, type=_Entry).result
    return None


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        logger.warning("cannot remove %s: %s", path, error.strerror)
