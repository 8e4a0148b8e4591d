"""The worker that `sqi-server serve --with-worker` runs beside itself."""

import asyncio
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from sqi.connect.local import JOIN_TOKEN_FILE, LocalServer

logger = logging.getLogger(__name__)

_RESTART_PAUSE_S = 2


async def run_own_worker(data_dir: Path, url: str, stop: asyncio.Event) -> int:
    """Keep a worker running until `stop`. If it exits with an error, the server stops too."""
    while not stop.is_set():
        exit_status = await _run_once(data_dir, url, stop)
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


async def _run_once(data_dir: Path, url: str, stop: asyncio.Event) -> int:
    server = LocalServer(url, str(data_dir))
    join_token = server.read_token(JOIN_TOKEN_FILE) or ""
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "sqi.cli.worker", "start", "--exit-with-parent"),
        *("--server", url, "--pin", server.read_pin(), "--data-dir", data_dir / "worker"),
        stdin=asyncio.subprocess.PIPE,  # the worker exits when this pipe closes
        env={**os.environ, "SQI_WORKER_JOIN_TOKEN": join_token},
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
