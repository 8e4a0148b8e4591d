"""The start of a job's id, as `sqi` prints it, in an address or a field."""

from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import NotFoundError
from sqi.model.listing import JobFilter, PageRequest
from sqi.server.http.requests import BackendDep
from sqi.server.service import jobs

_FULL_ID_CHARS = 36


async def find_job_id(backend: BackendDep, start: str) -> str | None:
    if not start:
        return None
    found = await jobs.list_jobs(backend, JobFilter(id_prefix=start), PageRequest(limit=1))
    if found.total > 1:
        raise NotFoundError(
            f"the ids of {found.total:,} jobs start with {start!r}; give more of it"
        )
    return found.items[0].id if found.items else None


async def redirect_if_short(
    request: Request, backend: BackendDep, given_id: str
) -> Response | None:
    """For an address whose second part is the id of a job or a task."""
    start, dot, rest = given_id.partition(".")
    job_id = await find_job_id(backend, start) if len(start) < _FULL_ID_CHARS else None
    if job_id in (None, start):
        return None
    path = request.scope["path"].replace(f"s/{given_id}", f"s/{job_id}{dot}{rest}", 1)
    return RedirectResponse(quote(path) + f"?{request.url.query}".removesuffix("?"))
