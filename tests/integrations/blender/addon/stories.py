"""What artists do with the panel. Blender runs the one that its last argument names."""

import os
import sys
from pathlib import Path

import bpy

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(__file__))

from panel_driver import click, look, options, play, session, text  # noqa: E402

HERE = Path.cwd()
SAVE_AND_RENDER = "Save and Render on Farm"


def start_as_from_a_desktop():
    (HERE / "modules").mkdir(exist_ok=True)
    (HERE / "modules" / "click.py").write_text("raise ImportError('this is for Blender alone')")
    os.environ.update(PYTHONHOME=str(HERE / "modules"), PYTHONPATH=str(HERE / "modules"))
    del os.environ["PATH"]


def open_shot():
    bpy.ops.wm.open_mainfile(filepath=str(HERE / "shot.blend"))


def open_and_change_shot():
    """Without a window, the file counts as changed from then on, even once it is saved."""
    open_shot()
    bpy.ops.ed.undo_push()


def use_texture(image):
    tree = bpy.data.objects["Cube"].active_material.node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = image
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs[0])


def refusal_of(button):
    try:
        click(button)
    except RuntimeError as error:
        return str(error)
    raise AssertionError(f"{button} was not refused")


def first_render():
    assert "Save the file first" in text()
    assert list(look().buttons) == ["Save As..."]
    assert bpy.ops.sqi.render() == {"CANCELLED"}
    open_and_change_shot()
    yield "1 of 1 worker fits"
    assert "No problems found" in text()

    bpy.context.scene.render.filepath = "//unsaved/f_"
    options().frames, options().priority = "2-3", 70
    assert click(SAVE_AND_RENDER) == {"FINISHED"}
    assert bpy.ops.sqi.render() == {"CANCELLED"}
    bpy.ops.wm.read_homefile(use_empty=True)
    yield "All frames are in the output folder"
    yield "2 of 2 tasks done"


def sending_files():
    bpy.ops.wm.open_mainfile(filepath=str(HERE / "artist/film/shots/shot.blend"))
    options().scout = 1
    yield "1 of 1 worker fits"
    bpy.ops.sqi.render(saves=False)
    yield "Uploading "
    (HERE / "progress seen").touch()
    yield "awaits approval"
    yield "Frames are fetched as they finish"

    click("Cancel")
    yield "canceled"
    yield lambda: not session.jobs[0].is_busy
    assert "Fetch Again" not in look().buttons, text()
    assert len(os.listdir(HERE / "artist/film/renders")) == 1
    click("Retry")
    yield "awaits approval"
    click("Approve")
    yield "All frames are in the output folder"


def problems_and_painted_images():
    open_and_change_shot()
    use_texture(image := bpy.data.images.new("wood", 1, 1))
    image.source, image.filepath = "FILE", "//wood.png"
    bpy.ops.wm.save_mainfile()
    yield "//wood.png is missing"
    assert "The farm has no workers" in text()
    assert "Render as Last Saved" not in look().buttons
    assert "Render Anyway" in look().fields
    click(SAVE_AND_RENDER)
    yield "shot: not sent"
    yield "The farm has no workers"

    options().frames = "one"
    yield "'one'"
    options().frames, options().ignores_problems, options().sends_files = "1", True, False
    yield "The farm has no workers"
    click("Render as Last Saved")
    yield "0 of 1 task done"

    painted = bpy.data.images.new("paint", 1, 1)
    painted.filepath_raw, painted.file_format = str(HERE / "paint.png"), "PNG"
    painted.save()
    use_texture(painted)
    painted.pixels = (1, 0, 0, 1)
    assert "the image 'paint'" in text()
    painted.filepath_raw = str(HERE / "shot.blend" / "paint.png")
    assert "could not save the image 'paint'" in refusal_of(SAVE_AND_RENDER)
    painted.filepath_raw = str(HERE / "paint.png")
    click(SAVE_AND_RENDER)
    yield "shot: sending"
    assert "the image" not in text()
    yield "No problems found"


def steering():
    open_and_change_shot()
    options().frames, options().scout, options().sends_files = "1-3", 1, False
    options().movie = "//cut.mp4"
    yield "Encode: 1 of 1 worker fits"
    click("Render as Last Saved")
    click("Cancel")
    yield "You stopped it."

    click("Render as Last Saved")
    yield "awaits approval"
    assert "Render as Last Saved" not in look().buttons
    click("Open in Browser")
    yield "No browser opens here"
    click("Cancel")
    yield "canceled"
    click("Retry")
    yield "awaits approval"
    click("Approve")
    yield "completed"


def no_farm_and_no_sqi():
    open_and_change_shot()
    yield "Workers were not counted: no server is known"
    options().sends_files = False
    click("Render as Last Saved")
    yield "No server is known"

    (settings,) = Path(session.__file__).parent.glob("*.json")
    settings.write_text(settings.read_text().replace('"command": [', '"command": ["/gone/python",'))
    bpy.ops.sqi.check()
    yield "Cannot start /gone/python: No such file or directory. Run `sqi addon install` again."
    settings.unlink()
    bpy.ops.sqi.check()
    yield "is missing or damaged"


def quitting_in_a_window():
    """With Blender's own timers, and its own idea of what is unsaved."""
    open_shot()
    yield "The farm has no workers"
    assert "Unsaved" not in text()
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
        bpy.context.scene.frame_end = 2
        bpy.ops.ed.undo_push()
    yield "Unsaved changes in the file"
    options().sends_files = False
    click(SAVE_AND_RENDER)
    yield "0 of 2 tasks done"
    assert "Render on Farm" not in look().buttons

    options().frames = "5"
    click("Render on Farm")
    assert "shot: sending" in text()


start_as_from_a_desktop()
play(globals()[sys.argv[-1]]())
