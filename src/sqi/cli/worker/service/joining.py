"""Getting the service's credential at install, so that the join token need not be kept."""

import asyncio
import tempfile
from pathlib import Path

import httpx

from sqi.connect import pinning
from sqi.errors import InputError, UnavailableError
from sqi.protocol.api import Enrollment
from sqi.protocol.link import LOG_PATH
from sqi.worker.config import WorkerSection
from sqi.worker.identity import Identity
from sqi.worker.servers import Servers, is_transient, problem_detail


def join(settings: WorkerSection, earlier: Enrollment | None) -> Enrollment:
    """An earlier credential is kept if the server still knows it."""
    with tempfile.TemporaryDirectory() as folder:
        identity = Identity(Path(folder))
        identity.enrollment = earlier
        asyncio.run(_join_any(Servers(settings, identity)))
    assert identity.enrollment
    return identity.enrollment


async def _join_any(servers: Servers) -> None:
    problems = []
    try:
        for _ in range(servers.count):
            try:
                return await _join(servers)
            except UnavailableError as error:
                problems.append(str(error).removesuffix(" Trying again.").rstrip("."))
            except httpx.InvalidURL as error:
                raise InputError(
                    f"--server is unusable ({error}); write http://HOST:PORT"
                ) from None
            except (OSError, httpx.HTTPError) as error:
                cause = f"cannot reach {servers.url} ({str(error) or type(error).__name__})"
                problems.append(str(pinning.explain_failure(servers.url, error) or cause))
            servers.try_another()
    finally:
        await servers.http.aclose()
    raise UnavailableError(f"{'; '.join(problems)}. Check --server, and that the server runs.")


async def _join(servers: Servers) -> None:
    if await servers.prepare():
        return
    # Without an offset this stores nothing. The link would push a running worker off.
    url = servers.url + LOG_PATH.format(attempt_id="none")
    response = await servers.http.put(url, headers=servers.authorization)
    if is_transient(response.status_code):
        raise UnavailableError(f"{servers.url} is not ready: {problem_detail(response)}")
    if response.status_code not in (400, 422):
        servers.require_enrollment()
        await servers.prepare()
