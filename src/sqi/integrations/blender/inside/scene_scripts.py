"""The file's Python that would change the picture, and that Blender skips unless it is allowed."""

from typing import Any


def skipped_scripts(usage: Any) -> "list[str]":
    return [
        f"a driver of '{it.name}' needs Python. Set AllowScripts=true."
        for it in usage.objects
        if it.animation_data
        for curve in it.animation_data.drivers
        if curve.driver.type == "SCRIPTED" and not curve.driver.is_simple_expression
    ]
