"""The worker that `sqi-server serve --with-worker` runs beside itself."""

import asyncio
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from sqi.cli.server.shield import shielding_command
from sqi.connect.local import JOIN_TOKEN_FILE, LocalServer
from sqi.server.config import ServerConfig

logger = logging.getLogger(__name__)

_RESTART_PAUSE_S = 2
_WAYS_TO_BE_ADMIN = ("SQI_TOKEN", "SQI_API_KEY", "SQI_SERVER_DATABASE")


async def run_own_worker(config: ServerConfig, url: str, stop: asyncio.Event) -> int:
    """Keep a worker running until `stop`. If it exits with an error, the server stops too."""
    shield = await asyncio.to_thread(shielding_command, config, _worker_dir(config))
    while not stop.is_set():
        exit_status = await _run_once(config, url, shield, stop)
        if stop.is_set():
            break
        if exit_status > 0:
            logger.error("stopping, because this machine's worker failed (status %d)", exit_status)
            return exit_status
        if exit_status == 0:
            logger.warning("this machine's worker was stopped; serving without it")
            await stop.wait()
        else:
            logger.warning("this machine's worker died of signal %d; restarting it", -exit_status)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _RESTART_PAUSE_S)
    return 0


def _worker_dir(config: ServerConfig) -> Path:
    return (config.data_dir / "worker").resolve()


async def _run_once(config: ServerConfig, url: str, shield: list[str], stop: asyncio.Event) -> int:
    server = LocalServer(url, str(config.data_dir))
    join_token = server.read_token(JOIN_TOKEN_FILE) or ""
    worker = await asyncio.create_subprocess_exec(
        *(*shield, sys.executable, "-P", "-m", "sqi.cli.worker", "start", "--exit-with-parent"),
        *("--server", url, "--pin", server.read_pin(), "--data-dir", _worker_dir(config)),
        stdin=asyncio.subprocess.PIPE,  # the worker exits when this pipe closes
        env={**_inherited_environment(config), "SQI_WORKER_JOIN_TOKEN": join_token},
        start_new_session=True,  # a Ctrl-C reaches it through the pipe, and only once
    )
    stdin = worker.stdin
    assert stdin is not None
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: stdin.close())
    try:
        return await worker.wait()
    finally:
        stopping.cancel()


def _inherited_environment(config: ServerConfig) -> dict[str, str]:
    """A task can read what its worker was started with, in /proc."""
    secret = {*_WAYS_TO_BE_ADMIN, *(["PGPASSWORD"] if config.database else [])}
    # With the credentials of the file store, it could read and delete any job's files.
    prefixes = ("AWS_",) if config.file_store.startswith("s3://") else ()
    return {
        name: it
        for name, it in os.environ.items()
        if name.upper() not in secret and not name.upper().startswith(prefixes)
    }
