"""Runs inside hython. Usage: hython inside_houdini.py SCENE ROP frames=FIRST,LAST,STEP..."""

import os
import sys
from typing import Any, NoReturn

import hou  # type: ignore[import-not-found]

IMAGE_PARAMETERS = ("vm_picture", "picture", "copoutput")  # Mantra, Karma and OpenGL, Composite


def fail(message: str) -> NoReturn:
    print("\nopenjd_fail: " + " ".join(message.splitlines()), flush=True)
    sys.exit(1)


def announce_images(rop: Any, first: int, last: int, step: int) -> None:
    for parameter in filter(None, map(rop.parm, IMAGE_PARAMETERS)):
        for frame in range(first, last + 1, step):
            try:
                path = parameter.evalAsStringAtFrame(frame)
            except hou.Error:
                return
            if os.path.isfile(path):
                print(f"\nsqi_preview: {os.path.abspath(path)}", flush=True)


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
    for number, text in enumerate(ranges, start=1):
        frame_range = tuple(int(part) for part in text.partition("=")[2].split(","))
        try:
            rop.render(frame_range=frame_range, verbose=True)
        except hou.Error as error:
            fail(f"{rop_path} failed: {' '.join(rop.errors()) or error}")
        # Some nodes record an error without raising it.
        if rop.errors():
            fail(f"{rop_path} failed: {' '.join(rop.errors())}")
        announce_images(rop, *frame_range)
        print(f"\nopenjd_progress: {100 * number // len(ranges)}", flush=True)


if __name__ == "__main__":
    render(*sys.argv[1:])
