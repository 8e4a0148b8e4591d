"""Addresses that hold only the start of a job's id, as `sqi` prints it."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import NotFoundError
from sqi.model.listing import JobFilter, PageRequest
from sqi.server.runtime.backend import Backend
from sqi.store import queries

_FULL_ID_CHARS = 36


async def redirect_if_short(request: Request, backend: Backend, given_id: str) -> Response | None:
    """For an address that ends in the id of a job or a task."""
    start, dot, rest = given_id.partition(".")
    if not 0 < len(start) < _FULL_ID_CHARS:
        return None
    wanted = JobFilter(id_prefix=start)
    job_ids, total = await backend.query(queries.list_job_ids, wanted, PageRequest(limit=1))
    if total > 1:
        raise NotFoundError(f"the ids of {total:,} jobs start with {start!r}; give more of it")
    if job_ids in ([], [start]):
        return None
    path = request.scope["path"].removesuffix(given_id) + job_ids[0] + dot + rest
    return RedirectResponse(quote(path) + f"?{request.url.query}".removesuffix("?"))
