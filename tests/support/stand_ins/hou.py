"""Stands in for Houdini's module. It records each render beside the scene.

The scene's text is a fault ("warning", "corrupt", "raises", "records" or "writes nothing"), or the
node's saved parameters in JSON. As in Houdini, a node that is not set to a frame range renders the
current frame, and one that does not wait for its renderer leaves no image.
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


class Parm:
    """Locked and driven by an expression, so that setting it is not enough."""

    def __init__(self, value):
        self.value, self.is_locked, self.has_expression = value, True, True

    def lock(self, on):
        self.is_locked = on

    def deleteAllKeyframes(self):  # noqa: N802
        self.has_expression = False

    def set(self, value):
        if self.is_locked:
            raise Error("permission denied")
        if not self.has_expression:
            self.value = value

    def revertToDefaults(self):  # noqa: N802
        self.set("")

    def eval(self):
        return self.value

    def evalAsStringAtFrame(self, frame):  # noqa: N802
        return self.value.replace("$F", str(frame)).replace("$HIP", str(hipFile.file.parent))


class RopNode:
    def __init__(self, path):
        self._path = path
        saved = {"picture": "$HIP/picture.$F.png"}
        if hipFile.fault.startswith("{"):
            saved = json.loads(hipFile.fault)
        saved = {"trange": 0, "soho_foreground": 0, "alfprogress": 0} | saved
        self.parms = {name: Parm(value) for name, value in saved.items()}

    def path(self):
        return self._path

    def inputAncestors(self):  # noqa: N802
        return ()

    def render(self, frame_range=(), verbose=False):
        with open(hipFile.file.with_name("calls.jsonl"), "a") as calls:
            print(json.dumps([str(hipFile.file), self._path, *frame_range]), file=calls)
        if hipFile.fault == "raises":
            raise Error("The attempted operation failed.")
        if hipFile.fault == "writes nothing" or not self.parms["soho_foreground"].value:
            return
        first, last, step = frame_range if self.parms["trange"].value == 1 else (1, 1, 1)
        for frame in range(first, last + 1, step):
            if "soho_skip_frame" in self.parms and self.parms["soho_skip_frame"].value:
                continue
            if self.parms["alfprogress"].value:
                print("ALF_PROGRESS 50%\nALF_PROGRESS 100%")
            exports = "soho_outputmode" in self.parms
            for name in ["soho_diskfile"] if exports else ["picture", "outputimage"]:
                if name in self.parms and self.parms[name].value:
                    Path(self.parms[name].evalAsStringAtFrame(frame)).write_text("pixels")

    def parm(self, name):
        return self.parms.get(name)

    def errors(self):
        return ("No camera\nspecified",) if hipFile.fault in ("raises", "records") else ()


def node(path):
    if path.startswith("/obj/"):
        return object()
    return RopNode(path) if path.startswith("/out/") else None


hipFile = HipFile()  # noqa: N816
