"""Simulations that are not baked, so that a frame depends on those rendered before it."""

from typing import Any


def unbaked_simulations(usage: Any) -> "list[str]":
    return [
        f"the simulation '{modifier.name}' of '{it.name}' is not baked. Bake it and save the file."
        for it in usage.objects
        for modifier in it.modifiers
        if hasattr(modifier, "point_cache") and not modifier.point_cache.is_baked
    ]
