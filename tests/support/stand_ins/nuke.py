"""Stands in for Nuke and its module. The script's text is the file knob of its one Write node.

As Nuke does, it runs each init.py on NUKE_PATH, and makes no folder by itself.
"""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

REPLACE = object()
callbacks = SimpleNamespace(filenameFilter=lambda path: path)
tprint = print
_before_frame = []
_now = SimpleNamespace(frame=None)


def views():
    return ["left", "right", "unused"]


def thisNode():  # noqa: N802
    knobs = {"views": SimpleNamespace(value=lambda: "left right")}
    return SimpleNamespace(knob=knobs.get, fullName=lambda: "Write1")


def filename(node, how=None, view="left"):
    pattern = Path(sys.argv[-1]).read_text()
    if how is REPLACE:
        return pattern.replace("%V", view).replace("%04d", f"{_now.frame:04}")
    return pattern


def addBeforeFrameRender(call, nodeClass="Write"):  # noqa: N802, N803
    if nodeClass == "Write":
        _before_frame.append(call)


def main():
    sys.modules["nuke"] = sys.modules[__name__]
    for folder in reversed(os.environ.get("NUKE_PATH", "").split(os.pathsep)):
        if Path(folder, "init.py").exists():
            runpy.run_path(str(Path(folder, "init.py")))
    first, _, last = sys.argv[sys.argv.index("-F") + 1].partition("-")
    frames = range(int(first), int(last or first) + 1)
    for number, frame in enumerate(frames, start=1):
        _now.frame = frame
        for call in _before_frame:
            call()
        for view in ("left", "right"):
            path = filename(thisNode(), REPLACE, view)
            Path(path).write_text("pixels")
            print(f"Writing {path} took 0.01 seconds")
        print(f"Frame {frame} ({number} of {len(frames)})")


if __name__ == "__main__":
    main()
