"""Reading a scene on a worker, for a machine that lacks the application."""

from pathlib import Path

from sqi.client.client import Client
from sqi.client.job_inputs import SCENE_TIMEOUT_S, Parameters
from sqi.client.transport import encode
from sqi.integrations.scenes import SceneReport
from sqi.protocol.scenes import ReadRequest


def read_on_worker(
    client: Client,
    path: str | Path,
    parameters: Parameters | None = None,
    *,
    farm: str | None = None,
    queue: str | None = None,
) -> SceneReport:
    """`path` is a full path that the workers can reach.

    Raises ConflictError if no worker can read it now, and InputError if one tried and failed.
    """
    values = {name: str(value) for name, value in (parameters or {}).items()}
    request = ReadRequest(path=str(path), parameters=values, farm_id=farm, queue_id=queue)
    api = client._api
    answer = api.send("POST", "/scenes/read", body=encode(request), timeout_s=SCENE_TIMEOUT_S)
    return api.decode(answer, SceneReport)
