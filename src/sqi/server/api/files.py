"""Routes that say which chunks to move, and where. The bytes themselves go to `blobs.py`."""

import asyncio
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import BadRequestError
from sqi.protocol import api
from sqi.protocol import files as wire
from sqi.server.api.dependencies import JobWriter, allowed_to
from sqi.server.api.description import body_of, problems
from sqi.server.http.bodies import MAX_JSON_BYTES, read_body
from sqi.server.http.requests import LARGEST_CURSOR, BackendDep
from sqi.server.security.principal import Permission, Principal
from sqi.server.service.files import attempt_files, downloads, uploads

Body = TypeVar("Body")
Worker = Annotated[Principal, Depends(allowed_to(Permission.REPORT_ATTEMPTS))]

_READS_JSON = body_of({"application/json": {"type": "object"}})
_JSON: dict[str, Any] = {
    "response_model": dict[str, object],
    "responses": problems(400, 409, 413, 422),
}
_REDIRECT: dict[str, Any] = {
    "status_code": 303,
    "response_class": RedirectResponse,
    "responses": problems(400, 409),
}

router = APIRouter(tags=["files"], dependencies=[Depends(allowed_to(Permission.READ_JOBS))])
worker_router = APIRouter(prefix=wire.ATTEMPT_PATH, tags=["worker link"])


@router.get("/file-store")
async def describe_file_store(backend: BackendDep) -> wire.FileStoreState:
    return await uploads.describe_store(backend)


@router.post("/file-store/missing", openapi_extra=_READS_JSON, **_JSON)
async def find_missing_chunks(backend: BackendDep, caller: JobWriter, request: Request) -> Response:
    """Which of `hashes` the caller must send, and the path that takes them."""
    asked = await _read(request, wire.HashList)
    return await _answer(await uploads.find_missing(backend, caller, asked.hashes))


@router.post("/snapshots", openapi_extra=_READS_JSON, **_JSON)
async def create_snapshot(backend: BackendDep, caller: JobWriter, request: Request) -> Response:
    """Takes a manifest. Answers with its `id`, or with the hashes that are `missing`."""
    content = await read_body(request, wire.MAX_MANIFEST_BYTES)
    return await _answer(await uploads.create_snapshot(backend, caller, content))


@router.get("/jobs/{job_id}/files", response_model=wire.StoredFiles, responses=problems(400, 409))
async def list_job_files(
    backend: BackendDep,
    job_id: str,
    after: Annotated[int, Query(ge=0, le=LARGEST_CURSOR, description="A file's id")] = 0,
    limit: Annotated[int, Query(ge=1, le=api.MAX_PAGE_ITEMS)] = 100,
) -> Response:
    """An uploaded job's outputs, in the order in which they were stored."""
    return await _answer(await downloads.list_files(backend, job_id, after, limit))


@router.get("/jobs/{job_id}/files.zip", **_REDIRECT)
async def download_job_files(backend: BackendDep, job_id: str) -> Response:
    return RedirectResponse(await downloads.zip_link(backend, job_id), 303)


@router.get("/jobs/{job_id}/files/{file_id}", **_REDIRECT)
async def download_job_file(
    backend: BackendDep, job_id: str, file_id: Annotated[int, Path(ge=0, le=LARGEST_CURSOR)]
) -> Response:
    return RedirectResponse(await downloads.file_link(backend, job_id, file_id), 303)


@router.post("/jobs/{job_id}/chunks", openapi_extra=_READS_JSON, **_JSON)
async def locate_job_chunks(backend: BackendDep, job_id: str, request: Request) -> Response:
    """Where to fetch these `hashes` of the job's outputs."""
    asked = await _read(request, wire.LocateRequest)
    return await _answer(await downloads.locate(backend, job_id, asked))


@worker_router.get("/manifest", **_JSON)
async def read_manifest(backend: BackendDep, worker: Worker, attempt_id: str) -> Response:
    content = await attempt_files.read_manifest(backend, worker.id, attempt_id)
    return Response(content, media_type="application/json")


@worker_router.get("/inputs", **_JSON)
async def list_attempt_inputs(backend: BackendDep, worker: Worker, attempt_id: str) -> Response:
    return await _answer(await attempt_files.list_inputs(backend, worker.id, attempt_id))


@worker_router.post("/chunks", openapi_extra=_READS_JSON, **_JSON)
async def locate_attempt_chunks(
    backend: BackendDep, worker: Worker, attempt_id: str, request: Request
) -> Response:
    asked = await _read(request, wire.LocateRequest)
    return await _answer(await attempt_files.locate(backend, worker.id, attempt_id, asked))


@worker_router.post("/missing", openapi_extra=_READS_JSON, **_JSON)
async def find_missing_output_chunks(
    backend: BackendDep, worker: Worker, attempt_id: str, request: Request
) -> Response:
    hashes = (await _read(request, wire.HashList)).hashes
    return await _answer(await attempt_files.find_missing(backend, worker.id, attempt_id, hashes))


@worker_router.post("/outputs", openapi_extra=_READS_JSON, **_JSON)
async def store_attempt_outputs(
    backend: BackendDep, worker: Worker, attempt_id: str, request: Request
) -> Response:
    files = (await _read(request, wire.OutputList, wire.MAX_MANIFEST_BYTES)).files
    return await _answer(await attempt_files.store_outputs(backend, worker.id, attempt_id, files))


async def _read(request: Request, kind: type[Body], max_bytes: int = MAX_JSON_BYTES) -> Body:
    content = await read_body(request, max_bytes)
    try:
        return await asyncio.to_thread(msgspec.json.decode, content, type=kind)
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"the body is not valid: {error}") from None


async def _answer(answer: object) -> Response:
    return Response(msgspec.json.encode(answer), media_type="application/json")
