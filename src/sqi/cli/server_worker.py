"""The worker that `sqi-server serve --with-worker` runs beside itself."""

import asyncio
import os
import sys
from pathlib import Path

from sqi.protocol.local import JOIN_TOKEN_FILE, LocalServer


async def run_own_worker(data_dir: Path, url: str, stop: asyncio.Event) -> int:
    """Run until the worker or the server ends. Its stdin ties its life to ours."""
    join_token = LocalServer(url, str(data_dir)).read_token(JOIN_TOKEN_FILE) or ""
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "sqi.cli.worker", "start", "--exit-with-parent"),
        *("--server", url, "--data-dir", data_dir / "worker"),
        stdin=asyncio.subprocess.PIPE,
        env={**os.environ, "SQI_WORKER_JOIN_TOKEN": join_token},
        start_new_session=True,  # a Ctrl-C reaches it through the pipe, and only once
    )
    lifeline = worker.stdin
    assert lifeline is not None
    stopping = asyncio.create_task(stop.wait())
    stopping.add_done_callback(lambda _: lifeline.close())
    exit_status = await worker.wait()
    stopping.cancel()
    if stop.is_set():
        return 0
    return exit_status if exit_status >= 0 else 1
