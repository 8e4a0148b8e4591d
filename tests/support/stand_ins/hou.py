"""Stands in for Houdini's module. It records each render beside the scene.

The scene's text picks a fault: "warning", "corrupt", "raises" or "records".
"""

import json
from pathlib import Path


class Error(Exception):
    pass


class LoadWarning(Error):  # noqa: N818
    pass


class HipFile:
    def load(self, file_name, suppress_save_prompt=False, ignore_load_warnings=False):
        self.file = Path(file_name)
        self.fault = self.file.read_text()
        if self.fault == "corrupt":
            raise Error("not a hip file")
        if self.fault == "warning" and not ignore_load_warnings:
            raise LoadWarning("an asset is missing")


class PictureParm:
    def evalAsStringAtFrame(self, frame):  # noqa: N802
        return str(hipFile.file.with_name(f"picture.{frame}.png"))


class RopNode:
    def __init__(self, path):
        self.path = path

    def render(self, frame_range=(), verbose=False):
        with open(hipFile.file.with_name("calls.jsonl"), "a") as calls:
            print(json.dumps([str(hipFile.file), self.path, *frame_range]), file=calls)
        if hipFile.fault == "raises":
            raise Error("The attempted operation failed.")

    def parm(self, name):
        return PictureParm() if name == "picture" else None

    def errors(self):
        return ("No camera\nspecified",) if hipFile.fault in ("raises", "records") else ()


def node(path):
    if path.startswith("/obj/"):
        return object()
    return RopNode(path) if path.startswith("/out/") else None


hipFile = HipFile()  # noqa: N816
