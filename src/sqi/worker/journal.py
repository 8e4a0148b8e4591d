"""The worker's record of attempts that the server has not acknowledged yet.

One file, `<number>.journal`, gains a line of JSON before an attempt starts, another when it has a
result, and a third when it is forgotten. Making and removing a file for each would cost more than a
short task does. A long file is replaced by one with the next number, and none is left once all is
forgotten. Each attempt also has a log spool, `<id>.log`.

Nothing is synced: the files outlive any crash of the worker, and after a power cut a missing result
makes the attempt lost, which is right, because the task's own files may be missing too.
"""

import errno
import logging
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec.structs import replace

from sqi.errors import InputError
from sqi.protocol.link import Finished

logger = logging.getLogger(__name__)

_FORMAT = 2  # format 1 had a file for each attempt, named after it
_MAX_GROWTH_BYTES = 1024 * 1024


class _Version(msgspec.Struct):
    format: int


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    attempt_id: str = ""
    follows_id: str = ""
    result: Finished | None = None
    is_forgotten: bool = False


class Journal:
    def __init__(self, data_dir: Path) -> None:
        self.folder = data_dir / "attempts"
        self._prefix = f"{self.folder}{os.sep}"
        self._entries: dict[str, _Entry] = {}
        self._paths: list[Path] = []  # oldest first
        self._file: FileIO | None = None
        self._number = 0
        self._growth_bytes = 0
        self.make_folder()

    def make_folder(self) -> None:
        self.close()  # its file may have gone with an earlier folder
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.folder.chmod(0o700)  # a copied data directory may have lost its modes

    def close(self) -> None:
        """The next entry begins a new file."""
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()

    def log_path(self, attempt_id: str) -> str:
        is_plain = attempt_id.isascii() and attempt_id.replace("-", "").isalnum()
        return f"{self._prefix}{attempt_id if is_plain else quote(attempt_id, safe='')}.log"

    def recover(self) -> dict[str, Finished | None]:
        """The attempts that an earlier run left, in order, with None for those without a result.

        Raises InputError, with nothing changed, if a newer sqi-worker wrote any of them.
        """
        paths = sorted(self.folder.glob("*.journal"), key=_number_of)
        entries: dict[str, _Entry] = {}
        for path in paths:
            for entry in _read(path):
                if entry.is_forgotten:
                    entries.pop(entry.attempt_id, None)
                else:
                    entries[entry.attempt_id] = entry
        self.close()
        self._entries, self._paths = entries, paths
        self._number = max(map(_number_of, paths), default=0)
        for spool in self.folder.glob("*.log"):
            if unquote(spool.stem) not in entries:
                _remove(spool)
        if not entries:
            self._remove_files()
        return {attempt_id: entry.result for attempt_id, entry in entries.items()}

    def follows_id_of(self, attempt_id: str) -> str:
        """The id of the attempt that this one followed, or ""."""
        entry = self._entries.get(attempt_id)
        return entry.follows_id if entry else ""

    def record_start(self, attempt_id: str, follows_id: str = "") -> None:
        entry = self._entries[attempt_id] = _Entry(_FORMAT, attempt_id, follows_id)
        self._append(entry)

    def record_result(self, result: Finished) -> None:
        attempt_id = result.attempt_id
        if result.session_is_open:  # this is read only after a restart, which has ended it
            result = replace(result, session_is_open=False)
        entry = _Entry(_FORMAT, attempt_id, self.follows_id_of(attempt_id), result)
        self._entries[attempt_id] = entry
        try:
            if self._file and not os.fstat(self._file.fileno()).st_nlink:
                self.close()  # somebody has deleted it
            self._append(entry)
        except OSError as error:
            # Reporting it is still right. Only a crash before the answer would lose it.
            logger.warning("cannot record the result of attempt %s: %s", attempt_id, error)

    def add_note(self, attempt_id: str, text: str) -> None:
        """Append a line to the log of an attempt that no runner is writing."""
        with suppress(OSError), open(self.log_path(attempt_id), "ab") as spool:
            spool.write(f"sqi: {text}\n".encode(errors="backslashreplace"))

    def forget(self, attempt_id: str) -> None:
        if self._entries.pop(attempt_id, None):
            if self._entries:
                with suppress(OSError):  # after a crash it is reported again, which is harmless
                    self._append(_Entry(_FORMAT, attempt_id, is_forgotten=True))
            else:
                self._remove_files()
        _remove(self.log_path(attempt_id))

    def _append(self, entry: _Entry) -> None:
        if self._file is None or self._growth_bytes > _MAX_GROWTH_BYTES:
            try:
                self._begin_file(entry)
            except OSError:
                if self._file is None:
                    raise
            else:
                return
        self._growth_bytes += _write(self._file, _line(entry))

    def _begin_file(self, entry: _Entry) -> None:
        """The earlier files stay until this one has all that counts of them."""
        entries = [entry, *self._entries.values()] if entry.is_forgotten else self._entries.values()
        self._number += 1
        path = self.folder / f"{self._number}.journal"
        file = FileIO(path, "w")
        try:
            _write(file, b"".join(map(_line, entries)))
        except OSError:
            file.close()
            _remove(path)
            raise
        self._remove_files()
        self._file, self._paths, self._growth_bytes = file, [path], 0

    def _remove_files(self) -> None:
        self.close()
        for path in self._paths:
            _remove(path)
        self._paths = []


_encode = msgspec.json.Encoder().encode


def _line(entry: _Entry) -> bytes:
    return b"\n" + _encode(entry)  # the newline comes first, so a torn line never spoils the next


def _write(file: FileIO, content: bytes) -> int:
    if file.write(content) != len(content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return len(content)


def _number_of(path: Path) -> int:
    return int(path.stem) if path.stem.isdecimal() else 0


def _read(path: Path) -> list[_Entry]:
    is_of_one_attempt, entries = not _number_of(path), []
    if is_of_one_attempt:
        entries.append(_Entry(_FORMAT, unquote(path.stem)))
    for line in path.read_bytes().splitlines():
        try:
            if msgspec.json.decode(line, type=_Version).format > _FORMAT:
                raise InputError(
                    f"{path} was written by a newer sqi-worker. "
                    "Upgrade this one, or choose another --data-dir."
                )
            entry = msgspec.json.decode(line, type=_Entry)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # torn
        attempt_id = entry.attempt_id or unquote(path.stem)
        entries.append(replace(entry, format=_FORMAT, attempt_id=attempt_id))
    return entries


def _remove(path: Path | str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError as error:
        logger.warning("cannot remove %s: %s", path, error.strerror)
