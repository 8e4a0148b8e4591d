"""Finds the data that a render uses."""

from typing import Any


class Usage:
    def __init__(self, scene: Any, frames: "list[int]") -> None:
        self.scene = scene
        self.frames = frames
        self.rendered_scenes = [scene]
        self.objects = [it for it in scene.objects if not it.hide_render]
