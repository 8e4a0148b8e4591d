"""Reading a scene that no worker can reach."""

import os
from collections.abc import Mapping

from sqi.client.local_programs import newest_program
from sqi.errors import InputError
from sqi.integrations import scenes
from sqi.integrations.scenes import SCENE_PARAMETER, SceneReport


def read_here(values: Mapping[str, str]) -> SceneReport:
    path = values[SCENE_PARAMETER]
    if not os.path.exists(path):
        raise InputError(f"the scene {path} does not exist; check its name")
    if program := newest_program(scenes.APPLICATION):
        return scenes.read_scene(program, path, values)
    raise InputError(
        f"this machine has no {scenes.APPLICATION}, which must tell what to upload with {path}; "
        "install it, or submit from shared storage without --upload"
    )
