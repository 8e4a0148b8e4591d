"""A server and a worker on this machine, for the length of a `with` block."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sqi.client import Client
from sqi.connect.local import ADMIN_TOKEN_FILE, URL_FILE
from sqi.errors import InputError, SqiError, UnavailableError

_START_TIMEOUT_S = 120
_STOP_TIMEOUT_S = 10
_POLL_S = 0.05


@contextmanager
def temporary_farm(environment: Mapping[str, str] | None = None) -> Iterator[Client]:
    """An admin's client of a new farm whose one worker is online.

    The worker has its usual configuration, plus any variables in `environment`. However the block
    ends, unfinished jobs are canceled and no process or folder is left.
    """
    with (
        _termination_as_interrupt(),
        tempfile.TemporaryDirectory(prefix="sqi-run-", ignore_cleanup_errors=True) as folder,
    ):
        data_dir = Path(folder)
        server = _start_server(data_dir, environment or {})
        try:
            _wait_for(server, (data_dir / URL_FILE).exists)
            url = (data_dir / URL_FILE).read_text(encoding="utf-8")
            token = (data_dir / ADMIN_TOKEN_FILE).read_text(encoding="utf-8")
            with Client(url, token, pin="") as client:
                _wait_for(server, lambda: has_online_worker(client))
                try:
                    yield client
                except UnavailableError as error:
                    raise SqiError("the temporary farm stopped before the job ended.") from error
                finally:
                    _cancel_unfinished_jobs(client)
        finally:
            _stop(server)


def has_online_worker(client: Client) -> bool:
    return any(client.workers(status="online"))


def _start_server(data_dir: Path, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("SQI_SERVER_")
    }
    # -P keeps a file such as random.py in the user's folder from replacing a library.
    command = [sys.executable, "-P", "-m", "sqi.cli.server", "serve", "--data-dir", str(data_dir)]
    return subprocess.Popen(
        [*command, "--listen", "127.0.0.1:0", "--with-worker", "--exit-with-parent"],
        stdin=subprocess.PIPE,  # closes even if we are killed, and that ends the farm
        stdout=subprocess.DEVNULL,
        env={
            **inherited,
            "SQI_SERVER_ANNOUNCE": "false",  # it must not become the user's local server
            "SQI_SERVER_HIDE_DATA_DIR": "false",  # its only submitter is its admin
            "SQI_SERVER_LOG_LEVEL": "warning",
            "SQI_WORKER_LOG_LEVEL": "warning",
            **environment,
        },
        # Ctrl-C reaches us alone, so that the job is canceled before the farm stops.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _wait_for(server: "subprocess.Popen[bytes]", is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while (status := server.poll()) is None:
        with suppress(UnavailableError):  # the server is stopping, and its status will say why
            if is_ready():
                return
        if time.monotonic() > deadline:
            raise SqiError(
                f"the temporary farm did not start within {_START_TIMEOUT_S} s. "
                "`sqi-worker start --dry-run` checks the worker's configuration."
            )
        time.sleep(_POLL_S)
    kind = InputError if status == InputError.exit_status else SqiError
    raise kind(f"the temporary farm could not start (status {status}); its message is above.")


def _cancel_unfinished_jobs(client: Client) -> None:
    """A stopping worker would otherwise finish its tasks first."""
    with suppress(SqiError):
        for job in client.jobs():
            if not job.status.is_terminal:
                client.cancel_job(job.id)


def _stop(server: "subprocess.Popen[bytes]") -> None:
    """Ask the farm to stop, and kill what remains after a while or at another Ctrl-C."""
    descendants = set(_descendants(server))  # now, because orphans cannot be found later
    try:
        if server.stdin:
            server.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_TIMEOUT_S)
    finally:
        descendants.update(_descendants(server))
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        server.kill()
        server.wait()


def _descendants(server: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    if server.poll() is None:
        with suppress(psutil.Error):
            return psutil.Process(server.pid).children(recursive=True)
    return []


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Clean up after `kill` and a closed terminal, as after Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    replaced = [
        number
        for number in numbers
        if signal.getsignal(number) == signal.SIG_DFL  # so `nohup` still works
        and threading.current_thread() is threading.main_thread()
    ]
    for number in replaced:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in replaced:
            signal.signal(number, signal.SIG_DFL)
