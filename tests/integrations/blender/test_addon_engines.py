"""A scene whose engine comes from an add-on that is installed, but that nobody has enabled."""

import subprocess

import pytest
from PIL import Image

from tests.support.blender_tasks import run_task

pytestmark = [pytest.mark.process, pytest.mark.slow]

ADDON = """
import bpy

bl_info = {"name": "Green", "version": (1, 0), "blender": (3, 0, 0)}

class Green(bpy.types.RenderEngine):
    bl_idname, bl_label = "GREEN", "Green"

    def render(self, depsgraph):
        result = self.begin_result(0, 0, 8, 8)
        result.layers[0].passes["Combined"].rect = [(0, i / 64, 0, 1) for i in range(64)]
        self.end_result(result)

def register():
    bpy.utils.register_class(Green)

def unregister():
    bpy.utils.unregister_class(Green)
"""

SAVE_SCENE = """
register()
render = bpy.context.scene.render
render.engine, render.filepath = "GREEN", "//f_#"
render.resolution_x = render.resolution_y = 8
bpy.context.scene.view_settings.view_transform = "Standard"
import sys
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
"""


def test_the_add_on_is_enabled_for_the_render(blender, tmp_path, monkeypatch):
    scene, addons = tmp_path / "scene.blend", tmp_path / "scripts" / "addons"
    options = ["-b", "--factory-startup", "--python-exit-code", "1", "--python-expr"]
    subprocess.run([blender, *options, ADDON + SAVE_SCENE, "--", scene], check=True)
    addons.mkdir(parents=True)
    monkeypatch.setenv("BLENDER_USER_SCRIPTS", str(addons.parent))
    assert "GREEN" in run_task(blender, tmp_path / "without", scene).failure

    (addons / "green.py").write_text(ADDON)
    result = run_task(blender, tmp_path / "with", scene)
    assert (result.failure, result.warnings) == ("", {}), result.log
    with Image.open(tmp_path / "f_1.png") as image:
        red, green, _ = image.convert("RGB").getpixel((7, 0))
    assert red < 5 < 240 < green
