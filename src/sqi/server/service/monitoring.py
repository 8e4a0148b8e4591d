"""The server's own health and figures."""

from sqi.server.runtime.backend import Backend


def require_ready(backend: Backend) -> None:
    backend.loop.require_ready()


async def render_metrics(backend: Backend) -> bytes:
    return await backend.metrics.render()
