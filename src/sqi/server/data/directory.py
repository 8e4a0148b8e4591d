"""The server's data directory: its lock, and the files that local commands read."""

import errno
import getpass
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from sqi.connect import local
from sqi.errors import InputError, SqiError, UnauthenticatedError
from sqi.model.states import Role
from sqi.server.config import ServerConfig
from sqi.server.security.auth import Tokens
from sqi.server.security.principal import Principal
from sqi.server.security.tls import Tls
from sqi.server.workers.logs import LOG_FOLDER, LogFiles
from sqi.store.database import Database
from sqi.store.shared_values import provide_value
from sqi.store.sqlite import DATABASE_FILE

logger = logging.getLogger(__name__)


@contextmanager
def reporting_file_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SqiError(_describe_file_fault(error, folder)) from error


def _describe_file_fault(error: OSError, folder: Path) -> str:
    """An error that comes after a file was opened has no name, so `folder` stands in."""
    place = error.filename or f"in {folder}"
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    fix = "its disk is full, so free some space there" if is_full else "check its permissions"
    return f"cannot write {place}: {error.strerror}; {fix}"


@contextmanager
def lock_data_dir(data_dir: Path) -> Iterator[None]:
    lock = filelock.FileLock(data_dir / "server.lock", mode=0o600, blocking=False)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"another sqi-server already uses {data_dir}; stop it, or choose another --data-dir"
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot use {data_dir} as the data directory: {error.strerror}; "
            "choose another with --data-dir"
        ) from error
    try:
        (data_dir / local.URL_FILE).unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def close_to_others(config: ServerConfig) -> None:
    """Close what an earlier release, or a copy made by hand, has left open."""
    for path in config.data_dir.glob(f"{DATABASE_FILE}*"):
        path.chmod(0o600)
    LogFiles(config.log_dir or config.data_dir / LOG_FOLDER).close_to_others()


async def provide_token_files(data_dir: Path, database: Database) -> Principal:
    """Replace a token file that is missing or void, so that the operator is never locked out.

    Returns the admin's token.
    """
    files, tokens = local.LocalServer("", str(data_dir)), Tokens(database)
    await tokens.load()
    for file_name, role, name in (
        (local.ADMIN_TOKEN_FILE, Role.ADMIN, _user_name()),
        (local.JOIN_TOKEN_FILE, Role.WORKER, "local workers"),
    ):
        with suppress(UnauthenticatedError):
            if tokens.identify(files.read_token(file_name)).role == role:
                continue
        _, secret = await tokens.create(role, name)
        local.write_private_file(data_dir / file_name, f"{secret}\n".encode())
    return tokens.identify(files.read_token(local.ADMIN_TOKEN_FILE))


def check_log_folder(config: ServerConfig, database: Database) -> None:
    """Warn unless this is the folder in which the farm's first server left its mark."""
    mark = (config.log_dir or config.data_dir / LOG_FOLDER) / "farm-id"

    def leave_mark() -> str:
        farm_id = secrets.token_hex(16)
        local.write_private_file(mark, farm_id.encode())
        return farm_id

    farm_id = provide_value(database, "log_folder_mark", leave_mark)
    if not mark.exists() or mark.read_text() != farm_id:
        logger.warning(
            "%s is not the log folder of this farm's other servers, so logs will be missing after "
            "a failover; give every server the same shared --log-dir",
            mark.parent,
        )


def provide_tls_files(data_dir: Path, tls: Tls | None) -> None:
    if tls:
        local.update_private_file(data_dir / local.PIN_FILE, f"{tls.local_pin}\n".encode())
        local.update_private_file(data_dir / local.AUTHORITY_FILE, tls.authority_pem)
    else:
        (data_dir / local.PIN_FILE).unlink(missing_ok=True)
        (data_dir / local.AUTHORITY_FILE).unlink(missing_ok=True)


@contextmanager
def published_url(data_dir: Path, url: str, *, announce: bool) -> Iterator[None]:
    """Let local commands find this server. On exit, restore the earlier one if it still runs."""
    own, earlier = local.LocalServer(url, str(data_dir.resolve())), local.find_local_server()
    if announce:
        with _serving_on_after_file_faults(local.user_data_dir()):
            local.announce_local_server(own)
    with _serving_on_after_file_faults(data_dir):
        local.write_private_file(data_dir / local.URL_FILE, f"{url}\n".encode())
    try:
        yield
    finally:
        with suppress(OSError):
            (data_dir / local.URL_FILE).unlink()
            is_running = earlier and (Path(earlier.data_dir) / local.URL_FILE).exists()
            if earlier and is_running and local.find_local_server() == own:
                local.announce_local_server(earlier)


@contextmanager
def _serving_on_after_file_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        logger.warning("serving all the same, but %s", _describe_file_fault(error, folder))


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "admin"
