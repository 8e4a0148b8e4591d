"""What the artist sees and the farm would not.

The file itself is saved, never a copy: // paths and {blend_name} depend on its place and name.
"""

from contextlib import suppress

import bpy  # type: ignore[import-not-found]

_NAMES_SHOWN = 3


class NotSavedError(Exception):
    """Its message is for the artist."""


def changed_images() -> list[str]:
    """Saving the file does not save what was painted or baked."""
    return [
        it.name
        for it in bpy.data.images
        if it.is_dirty and it.users and it.type not in ("RENDER_RESULT", "COMPOSITING")
    ]


def describe() -> str:
    """Empty if all is saved."""
    images = changed_images()
    parts = ["the file"] if bpy.data.is_dirty else []
    parts += [f"the image '{name}'" for name in images[:_NAMES_SHOWN]]
    rest = len(images) - _NAMES_SHOWN
    return ", ".join(parts) + (f" and {rest:,} more" if rest > 0 else "")


def save() -> None:
    if tuple(bpy.data.version[:2]) > bpy.app.version[:2]:
        raise NotSavedError(
            f"A newer Blender made {bpy.data.filepath}, and this one may lose some of it. "
            "If you accept that, save it with File > Save."
        )
    if changed_images():
        with suppress(RuntimeError):  # what is left is named below
            bpy.ops.image.save_all_modified()
    if left := changed_images():
        raise NotSavedError(
            f"Blender could not save the image '{left[0]}'. Save or pack it in the Image Editor."
        )
    try:
        bpy.ops.wm.save_mainfile()
    except RuntimeError as error:
        cause = str(error).strip().removeprefix("Error: ").rstrip(".")
        raise NotSavedError(
            f"Blender could not save {bpy.data.filepath}: {cause}. Save it elsewhere."
        ) from None
