"""Making a second data directory from one that may be in use."""

import os
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from sqi.connect.local import ADMIN_TOKEN_FILE, JOIN_TOKEN_FILE, make_private_folder, private_opener
from sqi.errors import InputError, NotFoundError, SqiError
from sqi.files.blobs import FolderBlobs, open_blobs, pack_key, sync_folder
from sqi.server.config import FILES_FOLDER, ServerConfig
from sqi.server.files.collector import removal_lock
from sqi.server.files.store import MARKER, MARKER_KEY
from sqi.server.workers.logs import LOG_FOLDER, LogFiles
from sqi.store.backup import attempts_in, copy_database, packs_in, previews_in
from sqi.store.migrate import read_format
from sqi.store.sqlite import DATABASE_FILE


class Backup(NamedTuple):
    log_count: int
    lost_keys: list[str]  # of the packs that the file store lacks, wholly or in part


def back_up(
    config: ServerConfig, destination: Path, *, with_logs: bool, with_files: bool = True
) -> Backup:
    """`destination` appears whole, or not at all."""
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
            backup = _fill(draft, config, with_logs=with_logs, with_files=with_files)
            _refuse_if_taken(destination)
            draft.rename(destination)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        sync_folder(destination.parent)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise SqiError(
            f"cannot back up to {destination}: {error.strerror}{place}; "
            "check the room and permissions, or choose another place"
        ) from None
    return backup


def _refuse_if_taken(destination: Path) -> None:
    if os.path.lexists(destination):
        raise InputError(f"{destination} exists, and a backup never overwrites; choose a new name")


def _fill(draft: Path, config: ServerConfig, *, with_logs: bool, with_files: bool) -> Backup:
    # The database goes first: an attempt that has ended in the copy has its whole log by then.
    with removal_lock(config.data_dir):
        copy_database(config.data_dir / DATABASE_FILE, draft / DATABASE_FILE)
        lost_keys = _copy_packs(draft, config) if with_files else []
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
        sync_folder(Path(folder))
    return Backup(log_count, lost_keys)


def _copy_packs(draft: Path, config: ServerConfig) -> list[str]:
    """A pack that is lost must not prevent the backup of all else."""
    packs, lost_keys = packs_in(draft / DATABASE_FILE), []
    if packs is None:
        return []
    source, copy = open_blobs(config.file_store_place), FolderBlobs(draft / FILES_FOLDER)
    try:
        source.read(MARKER_KEY, 0, 1)
    except NotFoundError:
        if packs:
            raise SqiError(
                f"{source.name} does not hold this farm's files; give the same --config or "
                "--file-store as to `sqi-server serve`, or back up with --no-files"
            ) from None
    copy.write(MARKER_KEY, [MARKER])
    for pack_id, size_bytes in packs:
        key, content = pack_key(pack_id), b""
        with suppress(NotFoundError):
            content = source.read(key, 0, size_bytes)
            copy.write(key, [content])
        if len(content) < size_bytes:
            lost_keys.append(key)
    return lost_keys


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
