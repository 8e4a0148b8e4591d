"""Which add-on supplies a render engine, as the tag that a worker with that add-on has."""

import re

# By the engine's id. The names are those that the built-in detector gives these add-ons.
_ADDONS = {
    "APPLESEED_RENDER": "appleseed",
    "ARNOLD": "arnold",
    "LUXCORE": "luxcore",
    "MALT": "malt",
    "MITSUBA": "mitsuba",
    "OCTANE": "octane",
    "PRMAN_RENDER": "renderman",
    "REDSHIFT": "redshift",
    "RPR": "prorender",
    "VRAY_RENDER_RT": "vray",
}


def engine_tag(engine_id: str) -> str | None:
    """The tag to require for any engine that is not built in, known or not.

    A worker gives an add-on's engines tags of their own where it finds them in the source.
    """
    if engine_id == "CYCLES" or engine_id.startswith(("BLENDER_", "HYDRA_STORM")):
        return None
    name = re.sub(r"[^a-z0-9_]+", "_", f"engine_{engine_id}".lower()).strip("_")
    return f"blender-{_ADDONS.get(engine_id.upper(), name)}"
