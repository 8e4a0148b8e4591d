"""Stands in for Houdini's module. It records each render beside the scene.

The scene's text is a fault ("warning", "corrupt", "raises", "records" or "writes nothing"), or the
node's saved parameters in JSON. As in Houdini, a node that is not set to a frame range renders the
current frame, and one that does not wait for its renderer leaves no image.

Among the parameters, "texture" names a file that is read once and becomes the picture, "leak_mib"
is memory that each render keeps, "hangs_at" and "dies_at" are frames, and "dop" and "module" stand
for a simulation and the scene's Python module.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


class Error(Exception):
    pass


class LoadWarning(Error):  # noqa: N818
    pass


class HipFile:
    def load(self, file_name, suppress_save_prompt=False, ignore_load_warnings=False):
        self.file = Path(file_name)
        self.fault = self.file.read_text()
        self.saved = json.loads(self.fault) if self.fault.startswith("{") else {}
        self.textures, self.leaked = {}, []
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
        saved = hipFile.saved or {"picture": "$HIP/picture.$F.png"}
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
            misbehave(frame)
            if "soho_skip_frame" in self.parms and self.parms["soho_skip_frame"].value:
                continue
            if self.parms["alfprogress"].value:
                print("ALF_PROGRESS 50%\nALF_PROGRESS 100%")
            exports = "soho_outputmode" in self.parms
            for name in ["soho_diskfile"] if exports else ["picture", "outputimage"]:
                if name in self.parms and self.parms[name].value:
                    Path(self.parms[name].evalAsStringAtFrame(frame)).write_text(pixels(frame))

    def parm(self, name):
        return self.parms.get(name)

    def errors(self):
        return ("No camera\nspecified",) if hipFile.fault in ("raises", "records") else ()


def misbehave(frame):
    hipFile.leaked.append(b"x" * (hipFile.saved.get("leak_mib", 0) << 20))
    print(f"Process {os.getpid()} renders for task {os.environ.get('SQI_TASK_ID')}", flush=True)
    if frame == hipFile.saved.get("hangs_at"):
        time.sleep(300)
    if frame == hipFile.saved.get("dies_at"):
        os.kill(os.getpid(), 9)


def pixels(frame):
    for parameter, _ in fileReferences()[:1] if "texture" in hipFile.saved else ():
        path = Path(parameter.evalAsStringAtFrame(frame))
        return hipFile.textures.setdefault(path, path.read_text())
    return "pixels"


def fileReferences():  # noqa: N802
    """As in Houdini, outputs are among them."""
    paths = [hipFile.saved[name] for name in ("texture", "picture") if name in hipFile.saved]
    return [(Parm(path), path) for path in paths]


def sessionModuleSource():  # noqa: N802
    return hipFile.saved.get("module", "")


def node(path):
    if path == "/":
        found = [SimpleNamespace(path=lambda: hipFile.saved["dop"])] * ("dop" in hipFile.saved)
        return SimpleNamespace(recursiveGlob=lambda pattern, kind: found)
    if path.startswith("/obj/"):
        return object()
    return RopNode(path) if path.startswith("/out/") else None


hipFile = HipFile()  # noqa: N816
hda = SimpleNamespace(loadedFiles=tuple)
nodeTypeFilter = SimpleNamespace(Dop="Dop")  # noqa: N816
