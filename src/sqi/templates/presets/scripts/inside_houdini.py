"""Runs inside hython. Usage: hython inside_houdini.py SCENE ROP frames=FIRST,LAST,STEP..."""

import sys
from typing import NoReturn

import hou  # type: ignore[import-not-found]


def fail(message: str) -> NoReturn:
    print("\nopenjd_fail: " + " ".join(message.splitlines()), flush=True)
    sys.exit(1)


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
        print(f"\nopenjd_progress: {100 * number // len(ranges)}", flush=True)


if __name__ == "__main__":
    render(*sys.argv[1:])
