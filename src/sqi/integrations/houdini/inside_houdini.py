"""Runs inside hython. Usage: hython inside_houdini.py SCENE ROP frames=FIRST,LAST,STEP..."""

import json
import re
import sys
from typing import Any, NoReturn

import hou  # type: ignore[import-not-found]

OUTPUT_PARAMETERS = (
    "vm_picture",  # Mantra
    "picture",  # Karma and OpenGL
    "outputimage",  # USD Render; if empty, the stage's render products decide
    "ar_picture",  # Arnold
    "copoutput",
    "sopoutput",
    "dopoutput",
)
# With the first on, the node writes the second for another program to render.
EXPORTS = (("soho_outputmode", "soho_diskfile"), ("ar_ass_export_enable", "ar_ass_file"))
VIEWERS = ("ip", "md")
# Mantra's word for no image, or a name that the renderer completes.
NO_FILE_NAME = re.compile(r"^(null:)?$|<\w+>|\$(F|N)\d*\b|%0?\d*d")


def fail(message: str) -> NoReturn:
    print("\nopenjd_fail: " + " ".join(message.splitlines()), flush=True)
    sys.exit(1)


def force(node: Any, name: str, value: "int | None") -> None:
    """Set a parameter, if the node has it. None stands for its default."""
    parameter = node.parm(name)
    if parameter is None:
        return
    try:
        parameter.lock(False)
        parameter.deleteAllKeyframes()  # or an expression would win
        if value is None:
            parameter.revertToDefaults()
        else:
            parameter.set(value)
    except hou.Error as error:  # as inside a locked asset
        print(f"Cannot set {name} on {node.path()}: {error}")


def prepare(rop: Any) -> None:
    force(rop, "trange", 1)  # "current frame" and "strict" ignore the frames that they are given
    force(rop, "soho_skip_frame", None)  # a retry must not keep half a file
    force(rop, "alfprogress", 1)
    force(rop, "vm_alfprogress", 1)
    for node in (rop, *rop.inputAncestors()):
        force(node, "soho_foreground", 1)  # or hython ends while the renderer is still at work


def output_paths(rop: Any, frame: int) -> "list[str]":
    exports = [name for switch, name in EXPORTS if rop.parm(switch) and rop.parm(switch).eval()]
    paths: list[str] = []
    for name in filter(rop.parm, exports or OUTPUT_PARAMETERS):
        try:
            text = rop.parm(name).evalAsStringAtFrame(frame)
        except hou.Error as error:
            fail(f"{rop.path()} cannot work out its {name} for frame {frame}: {error}")
        if text in VIEWERS:
            fail(f"{rop.path()} renders to MPlay, and not to a file. Set its {name} to a path.")
        # USD Render takes one name for each render product.
        paths += text.split(",") if name == "outputimage" else [text]
    return [path for path in paths if not NO_FILE_NAME.search(path)]


def render(scene_file: str, rop_path: str, *ranges: str) -> None:
    try:
        hou.hipFile.load(scene_file, suppress_save_prompt=True)
    except hou.LoadWarning as warning:
        print(warning)
    except hou.Error as error:
        fail(f"Houdini cannot load {scene_file}: {error}")
    rop = hou.node(rop_path)
    if rop is None:
        fail(f"{scene_file} has no node {rop_path}. Set RopPath to a render node's path.")
    if not hasattr(rop, "render"):
        fail(f"{rop_path} is not a render node. Set RopPath to a render node's path.")
    prepare(rop)
    frames_done = 0
    for text in ranges:
        first, last, step = (int(part) for part in text.partition("=")[2].split(","))
        frames = range(first, last + 1, step)
        outputs = [(frame, path) for frame in frames for path in output_paths(rop, frame)]
        # A renderer counts to 100% in each frame, and other nodes once in the whole range.
        per_pass = 1 if rop.parm("soho_foreground") else len(frames)
        begun = f"Rendering {len(frames)} frames after {frames_done}, {per_pass} in each pass"
        print("\n" + begun, flush=True)
        try:
            rop.render(frame_range=(first, last, step), verbose=True)
        except hou.Error as error:
            fail(f"{rop_path} failed: {' '.join(rop.errors()) or error}")
        # Some nodes record an error without raising it.
        if rop.errors():
            fail(f"{rop_path} failed: {' '.join(rop.errors())}")
        for frame, path in outputs:
            print(f"\nOutput of frame {frame}: {json.dumps(path)}", flush=True)
        frames_done += len(frames)


if __name__ == "__main__":
    render(*sys.argv[1:])
