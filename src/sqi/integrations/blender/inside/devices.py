"""Turns on the task's GPUs in Cycles. Which GPUs are on is a preference, and no part of a scene."""

from typing import Any

import bpy  # type: ignore[import-not-found]

BACKENDS = ("OPTIX", "CUDA", "HIP", "ONEAPI", "METAL")  # the fastest first


def select(scene: Any, asked: str) -> tuple[str, str]:
    """The device's name, and a warning if it is the CPU in a GPU's place."""
    engine = scene.render.engine
    if engine != "CYCLES":
        return f"chosen by {engine}", ""
    if asked != "scene":
        scene.cycles.device = asked.upper()
    if scene.cycles.device == "CPU":
        return "CPU", ""
    gpus = enable_gpus(bpy.context.preferences.addons["cycles"].preferences)
    if gpus:
        return gpus, ""
    scene.cycles.device = "CPU"
    asker = "Device asks for" if asked == "gpu" else "the scene is set to"
    return "CPU, since Cycles found no GPU", (
        f"{asker} a GPU, but Cycles found none on the worker, so the CPU rendered. "
        "Set Device=cpu if that is meant."
    )


def enable_gpus(preferences: Any) -> str:
    """Use all that one backend finds: the worker hides the GPUs that it has not allotted."""
    for backend in dict.fromkeys((preferences.compute_device_type, *BACKENDS)):
        if backend == "NONE":
            continue
        try:
            preferences.compute_device_type = backend
        except TypeError:  # this build lacks the backend
            continue
        devices = preferences.get_devices_for_type(backend)
        gpus = [device for device in devices if device.type == backend]
        if gpus:
            for device in devices:
                device.use = device.type == backend
            return f"{', '.join(gpu.name for gpu in gpus)} ({backend})"
    preferences.compute_device_type = "NONE"
    return ""
