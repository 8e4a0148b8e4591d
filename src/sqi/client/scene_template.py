"""The public way from a scene to a job. What it needs is slow to import, so it loads on demand."""

import os

from sqi.client.client import Client
from sqi.client.job_inputs import Parameters
from sqi.client.template import Template


def template_from_scene(
    client: Client,
    path: str | os.PathLike[str],
    parameters: Parameters | None = None,
    *,
    movie: str | os.PathLike[str] | None = None,
    farm: str | None = None,
    queue: str | None = None,
) -> Template:
    """The job that renders a scene. Give its parameters here, since they change what it needs.

    Raises InputError for problems that would fail the render; warnings are in `problems`.
    A worker reads the scene if this machine cannot.
    """
    from sqi.client.scenes import Destination, fit_to_scene, refuse_failures, with_scene_file
    from sqi.integrations.scenes import PRESET

    values = with_scene_file(parameters or {}, path)
    destination = Destination(lambda: client, farm, queue)
    template = fit_to_scene(Template.from_preset(PRESET), values, movie, destination)
    refuse_failures(template)
    return template
