"""The "Render on farm" panel. It is copied into Blender, and reaches the farm only through `sqi`.

It runs on Blender's Python, from 3.10 on, and so imports nothing else of this package.
"""

bl_info = {
    "name": "Render on farm",
    "description": "Check the scene, send it to an sqi-farm, and follow the job",
    "author": "sqi-farm",
    "blender": (3, 4, 0),
    "location": "Properties > Render",
    "category": "Render",
}


def register() -> None:
    from . import registration  # only here, so that the modules without bpy load anywhere

    registration.register()


def unregister() -> None:
    from . import registration

    registration.unregister()
