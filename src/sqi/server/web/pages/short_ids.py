"""Addresses that hold only the start of a job's id, as `sqi` prints it."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import NotFoundError
from sqi.model.listing import JobFilter, PageRequest
from sqi.server.http.requests import BackendDep
from sqi.server.service import jobs

_FULL_ID_CHARS = 36


async def redirect_if_short(
    request: Request, backend: BackendDep, given_id: str
) -> Response | None:
    """For an address that ends in the id of a job or a task."""
    start, dot, rest = given_id.partition(".")
    if not 0 < len(start) < _FULL_ID_CHARS:
        return None
    found = await jobs.list_jobs(backend, JobFilter(id_prefix=start), PageRequest(limit=1))
    if found.total > 1:
        raise NotFoundError(
            f"the ids of {found.total:,} jobs start with {start!r}; give more of it"
        )
    if not found.items or (job_id := found.items[0].id) == start:
        return None
    path = request.scope["path"].removesuffix(given_id) + job_id + dot + rest
    return RedirectResponse(quote(path) + f"?{request.url.query}".removesuffix("?"))
