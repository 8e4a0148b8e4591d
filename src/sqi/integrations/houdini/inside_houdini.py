"""Runs inside hython. Usage: hython inside_houdini.py SCENE ROP frames=FIRST,LAST,STEP...

Under a keeper, it goes on to render the ranges of the session's later tasks.
"""

import contextlib
import json
import os
import re
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import hou  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.keeping.stay_loaded import Stay
else:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    from stay_loaded import Stay

    del sys.path[0]  # the scene's own scripts may import modules with the same names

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
SCRIPT_PARAMETERS = ("prerender", "preframe", "postframe", "postwrite", "postrender")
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


def lasting_state(rop: Any) -> str:
    """What would make a frame depend on those that this process rendered before it."""
    for node in hou.node("/").recursiveGlob("*", hou.nodeTypeFilter.Dop):
        return f"the simulation with {node.path()} goes on from the frame before"
    if hou.sessionModuleSource().strip():
        return "the scene's Python module may remember earlier frames"
    for node in (rop, *rop.inputAncestors()):
        for name in filter(node.parm, SCRIPT_PARAMETERS):
            if node.parm(name).eval():
                return f"the {name} script of {node.path()} may remember earlier frames"
    return ""


class Inputs:
    """Has the files that the scene reads watched, and knows why it cannot stay loaded."""

    def __init__(self, stay: Stay, rop: Any) -> None:
        self._stay, self._rop = stay, rop
        self._references: Any = None
        self.obstacle = ""

    def watch_references(self, frames: "list[int]") -> None:
        """Call this before the frames are rendered."""
        outputs = {path for frame in frames for path in output_paths(self._rop, frame)}
        is_first = self._references is None
        with self._guarded():
            if is_first:
                self._references = ()
                self.obstacle = lasting_state(self._rop)
                self._references = [parameter for parameter, _ in hou.fileReferences() if parameter]
                self._stay.watch(hou.hda.loadedFiles(), are_read=True)
            paths = {it.evalAsStringAtFrame(frame) for it in self._references for frame in frames}
            self._stay.watch(paths - outputs, are_read=is_first)

    def watch_layers(self) -> None:
        """Call this after them. One USD layer may bring in others, which no parameter names."""
        usd = sys.modules.get("pxr.Sdf")
        with self._guarded():
            layers = usd.Layer.GetLoadedLayers() if usd else ()
            self._stay.watch((layer.realPath for layer in layers), are_read=True)

    @contextlib.contextmanager
    def _guarded(self) -> "Iterator[None]":
        try:
            yield
        except Exception as error:  # the frames can render all the same
            self.obstacle = f"its files cannot be listed ({type(error).__name__}: {error})"


def main(scene_file: str, rop_path: str, *arguments: str) -> None:
    stay, load_warning = Stay(scene_file), ""
    try:
        hou.hipFile.load(scene_file, suppress_save_prompt=True)
    except hou.LoadWarning as warning:
        load_warning = str(warning)
        print(load_warning)
    except hou.Error as error:
        fail(f"Houdini cannot load {scene_file}: {error}")
    rop = hou.node(rop_path)
    if rop is None:
        fail(f"{scene_file} has no node {rop_path}. Set RopPath to a render node's path.")
    if not hasattr(rop, "render"):
        fail(f"{rop_path} is not a render node. Set RopPath to a render node's path.")
    prepare(rop)
    inputs = Inputs(stay, rop)
    ranges = [[int(part) for part in text.partition("=")[2].split(",")] for text in arguments]
    while True:
        if stay.is_wanted:
            frames = [it for first, last, step in ranges for it in range(first, last + 1, step)]
            inputs.watch_references(frames)
        render(rop, ranges)
        inputs.watch_layers()
        ranges = stay.next_order(inputs.obstacle)
        if ranges is None:
            return
        if load_warning:
            print(load_warning)


def render(rop: Any, ranges: "list[list[int]]") -> None:
    rop_path = rop.path()
    frames_done = 0
    for first, last, step in ranges:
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
    main(*sys.argv[1:])
