"""Which add-on supplies a render engine, as the tag that a worker with that add-on has."""

# By the engine's id. The names are those that the built-in detector gives these add-ons.
_ADDONS = {
    "APPLESEED_RENDER": "appleseed",
    "ARNOLD": "arnold",
    "LUXCORE": "luxcore",
    "MALT": "malt",
    "MITSUBA": "mitsuba",
    "OCTANE": "octane",
    "POVRAY_RENDER": "povray",
    "PRMAN_RENDER": "renderman",
    "REDSHIFT": "redshift",
    "RPR": "prorender",
    "VRAY_RENDER_RT": "vray",
}


def addon_tag(engine_id: str) -> str | None:
    """None for an engine that is built in, or whose add-on is not known."""
    addon = _ADDONS.get(engine_id.upper())
    return f"blender-{addon}" if addon else None
