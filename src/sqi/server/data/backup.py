"""Making a second data directory from one that may be in use."""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from sqi.connect.local import ADMIN_TOKEN_FILE, JOIN_TOKEN_FILE, make_private_folder, private_opener
from sqi.errors import InputError, SqiError
from sqi.server.config import ServerConfig
from sqi.server.workers.logs import LOG_FOLDER, LogFiles
from sqi.store.backup import attempts_in, copy_database, previews_in
from sqi.store.migrate import read_format
from sqi.store.sqlite import DATABASE_FILE


def back_up(config: ServerConfig, destination: Path, *, with_logs: bool) -> int:
    """Return the number of logs copied. `destination` appears whole, or not at all."""
    if read_format(config.data_dir / DATABASE_FILE) is None:
        raise InputError(
            f"there is no database in {config.data_dir}; "
            "give the same --data-dir or --config as to `sqi-server serve`"
        )
    _refuse_if_taken(destination)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(".partial", f"{destination.name}.", destination.parent))
        try:
            log_count = _fill(draft, config, with_logs=with_logs)
            _refuse_if_taken(destination)
            draft.rename(destination)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        _sync_folder(destination.parent)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise SqiError(
            f"cannot back up to {destination}: {error.strerror}{place}; "
            "check the room and permissions, or choose another place"
        ) from None
    return log_count


def _refuse_if_taken(destination: Path) -> None:
    if os.path.lexists(destination):
        raise InputError(f"{destination} exists, and a backup never overwrites; choose a new name")


def _fill(draft: Path, config: ServerConfig, *, with_logs: bool) -> int:
    # The database goes first: an attempt that has ended in the copy has its whole log by then.
    copy_database(config.data_dir / DATABASE_FILE, draft / DATABASE_FILE)
    for name in (ADMIN_TOKEN_FILE, JOIN_TOKEN_FILE):
        _copy_if_present(config.data_dir / name, draft / name)
    log_count = 0
    if with_logs:
        logs = LogFiles(config.log_dir or config.data_dir / LOG_FOLDER)
        copies = LogFiles(draft / LOG_FOLDER)
        with closing(attempts_in(draft / DATABASE_FILE)) as attempts:
            for attempt in attempts:
                log_count += _copy_if_present(logs.path(*attempt), copies.path(*attempt))
        with closing(previews_in(draft / DATABASE_FILE)) as previews:
            for preview in previews:
                _copy_if_present(logs.preview_path(*preview), copies.preview_path(*preview))
    for folder, _, _ in os.walk(draft):
        _sync_folder(Path(folder))
    return log_count


def _copy_if_present(source: Path, copy: Path) -> bool:
    try:
        reader = source.open("rb")
    except FileNotFoundError:
        return False
    with reader:
        make_private_folder(copy.parent)
        with open(copy, "xb", opener=private_opener) as writer:
            shutil.copyfileobj(reader, writer)
            writer.flush()
            os.fsync(writer.fileno())
        times = os.fstat(reader.fileno())
    os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))  # the API dates a log by this
    return True


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
