"""Routes that list and fetch previews."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from sqi.protocol import api
from sqi.server.api.dependencies import allowed_to
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.security.principal import Permission
from sqi.server.service.results import previews

router = APIRouter(tags=["previews"], dependencies=[Depends(allowed_to(Permission.READ_JOBS))])


@router.get("/jobs/{job_id}/previews")
async def list_job_previews(
    backend: BackendDep,
    job_id: str,
    limit: Annotated[int, Query(ge=1, le=api.MAX_PAGE_ITEMS)] = 100,
    offset: Annotated[int, Query(ge=0, le=LARGEST_CURSOR)] = 0,
) -> api.Page[api.Preview]:
    """In the order of steps, tasks and names."""
    return await previews.list_job_previews(backend, job_id, limit, offset)


@router.get(
    "/jobs/{job_id}/previews/{preview_id}",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def get_preview(backend: BackendDep, job_id: str, preview_id: str) -> Response:
    image = await previews.read_preview(backend, job_id, preview_id)
    return Response(image, headers={"X-Content-Type-Options": "nosniff"}, media_type="image/jpeg")
