"""The routes that workers use: enrolment, and uploads of logs and previews."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request

from sqi.protocol import api
from sqi.protocol import link as wire
from sqi.server.api.dependencies import allowed_to
from sqi.server.api.description import body_of
from sqi.server.http.bodies import read_body
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.security.principal import Permission, Principal
from sqi.server.service import tokens
from sqi.server.service.results import attempts, previews

router = APIRouter(tags=["worker link"])


@router.post(wire.ENROLL_PATH, status_code=201, dependencies=[Depends(allowed_to(Permission.JOIN))])
async def enroll_worker(backend: BackendDep) -> api.Enrollment:
    return await tokens.enroll_worker(backend)


@router.put(wire.LOG_PATH, openapi_extra=body_of({"application/octet-stream": {}}))
async def append_log(
    backend: BackendDep,
    worker: Annotated[Principal, Depends(allowed_to(Permission.REPORT_ATTEMPTS))],
    request: Request,
    attempt_id: str,
    offset: Annotated[int, Query(ge=0, le=LARGEST_CURSOR)],
) -> api.LogReceipt:
    content = await read_body(request, wire.MAX_LOG_UPLOAD_BYTES)
    return await attempts.append_log(backend, worker.id, attempt_id, offset, content)


@router.put(wire.PREVIEW_PATH, status_code=204, openapi_extra=body_of({"image/jpeg": {}}))
async def store_preview(
    backend: BackendDep,
    worker: Annotated[Principal, Depends(allowed_to(Permission.REPORT_ATTEMPTS))],
    request: Request,
    attempt_id: str,
    number: Annotated[int, Path(ge=0, lt=wire.MAX_PREVIEWS)],
    name: Annotated[str, Query(min_length=1, max_length=wire.MAX_PREVIEW_NAME_CHARS)],
) -> None:
    jpeg = await read_body(request, wire.MAX_PREVIEW_BYTES)
    await previews.store_preview(backend, worker.id, attempt_id, number, name, jpeg)
