"""Routes under /scenes."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field

from sqi.protocol.scenes import LONGEST_PATH, ReadRequest
from sqi.server.api.dependencies import JobWriter
from sqi.server.api.description import REFUSES_TEMPLATES
from sqi.server.http.bodies import BoundedRoute
from sqi.server.http.requests import BackendDep
from sqi.server.service.submitting import scene_reading

Movie = Annotated[
    str, Field(max_length=LONGEST_PATH, description="For a scene: the movie to make of its frames")
]

router = APIRouter(route_class=BoundedRoute, prefix="/scenes", tags=["scenes"])


@router.post("/read", responses=REFUSES_TEMPLATES, response_model=dict[str, object])
async def read_scene(backend: BackendDep, caller: JobWriter, wanted: ReadRequest) -> Response:
    """Has a worker read the scene, and answers with its report. 409 if no worker can do so now."""
    report = await scene_reading.read_scene(backend, caller, wanted, {})
    return Response(msgspec.json.encode(report), media_type="application/json")
