"""Installs or removes the add-on, inside the Blender concerned, which alone knows its folders.

Blender's last argument is the order, in JSON. The outcome is a line of JSON.
"""

import importlib
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import addon_utils  # type: ignore[import-not-found]
import bpy  # type: ignore[import-not-found]

OLDEST = (3, 4)
COMMAND_TIMEOUT_S = 60


class SetupError(Exception):
    """Its message is for the user."""


def preferences_file() -> Path:
    return Path(bpy.utils.user_resource("CONFIG"), "userpref.blend")


def save_preferences() -> None:
    try:
        is_saved = "FINISHED" in bpy.ops.wm.save_userpref()
    except RuntimeError:
        is_saved = False
    if not is_saved:
        raise SetupError(f"cannot write {preferences_file()}. Check its folder's permissions.")


def delete(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def copy_files(order: "dict[str, Any]", folder: Path) -> None:
    """The old files stay until all the new ones are there."""
    draft = folder.with_name(f".{folder.name}.new")
    delete(draft)
    draft.mkdir(parents=True)
    for file in Path(order["source"]).glob("*.py"):
        shutil.copyfile(file, draft / file.name)
    (draft / order["settings_file"]).write_text(json.dumps(order["settings"], indent=2))
    delete(folder)
    draft.rename(folder)


def load_afresh(module: str, folder: Path) -> None:
    """This Blender may have loaded an earlier install as it started."""
    if addon_utils.check(module)[1]:
        addon_utils.disable(module)
    for name in [it for it in sys.modules if it.partition(".")[0] == module]:
        del sys.modules[name]
    sys.path.insert(0, str(folder.parent))
    importlib.invalidate_caches()


def try_command(module: str) -> None:
    run = importlib.import_module(f"{module}.command").Run("--version")
    deadline = time.monotonic() + COMMAND_TIMEOUT_S
    while not run.has_ended() and time.monotonic() < deadline:
        time.sleep(0.02)
    run.stop()
    if run.status != 0:
        cause = run.error.partition(" Run `sqi addon")[0] if run.status else "it did not answer."
        raise SetupError(
            f"this Blender cannot run sqi: {cause} If it is in a sandbox, such as Flatpak's, "
            "use the build from blender.org."
        )


def install(order: "dict[str, Any]", module: str, folder: Path) -> str:
    if bpy.app.version < OLDEST:
        return "too-old"
    was_enabled = module in bpy.context.preferences.addons
    copy_files(order, folder)
    load_afresh(module, folder)
    try_command(module)
    # Blender offers to import an older version's preferences only until it has its own.
    if not preferences_file().exists() and bpy.ops.preferences.copy_prev.poll():
        return "never-started"
    errors: list[BaseException] = []
    if not addon_utils.enable(module, default_set=True, handle_error=errors.append):
        raise SetupError(f"the add-on does not load from {folder}: {errors or 'not found'}.")
    if not was_enabled:
        save_preferences()
    return "installed"


def remove(module: str, folder: Path) -> str:
    was_enabled, was_there = module in bpy.context.preferences.addons, folder.exists()
    if was_enabled:
        addon_utils.disable(module, default_set=True)
        save_preferences()
    delete(folder)
    return "removed" if was_enabled or was_there else "absent"


def carry_out(order: "dict[str, Any]") -> "dict[str, str]":
    sys.dont_write_bytecode = True
    # Started so, as by a studio's wrapper, Blender would save its defaults over the user's.
    if bpy.app.factory_startup and preferences_file().exists():
        bpy.ops.wm.read_userpref()
    module = order["module"]
    folder = Path(bpy.utils.user_resource("SCRIPTS"), "addons", module)
    try:
        if not folder.is_absolute():
            raise SetupError("this Blender has no folder for a user's scripts. Check HOME.")
        state = install(order, module, folder) if "source" in order else remove(module, folder)
    except SetupError as error:
        return {"state": "failed", "detail": str(error)}
    except OSError as error:
        place = error.filename or folder
        detail = f"cannot change {place}: {error.strerror}. Check its permissions and free space."
        return {"state": "failed", "detail": detail}
    return {"state": state, "detail": os.fspath(folder)}


if __name__ == "__main__":
    outcome = {"version": "{}.{}".format(*bpy.app.version), **carry_out(json.loads(sys.argv[-1]))}
    print(f"\nsqi_addon: {json.dumps(outcome)}", flush=True)
