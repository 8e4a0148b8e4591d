"""The files that a render reads, and which of them are missing."""

import os
from typing import Any

import bpy  # type: ignore[import-not-found]


def check_files(usage: Any) -> "tuple[list[dict[str, Any]], list[str]]":
    reads = []
    for block in [*bpy.data.images, *bpy.data.libraries]:
        if block.users and block.filepath and not block.packed_file:
            path = bpy.path.abspath(block.filepath)
            reads.append({"path": path, "used_by": block.name, "exists": os.path.exists(path)})
    return reads, [f"{it['path']} is missing: {it['used_by']}" for it in reads if not it["exists"]]
