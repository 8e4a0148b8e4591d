"""Blender's command line over its `bpy` module, which is the real Blender but has no program.

Usage: python blender_command.py MODULES_FOLDER ARGUMENT...
As in Blender, arguments act in order. One that is not imitated ends the program.
"""

import os
import site
import sys
import traceback

site.addsitedir(sys.argv[1])
sys.argv = [os.path.join(os.path.dirname(sys.argv[1]), "blender"), *sys.argv[2:]]
sys.stdout.reconfigure(line_buffering=True)

import bpy  # noqa: E402

SCRIPTS_ON, SCRIPTS_OFF = ("-y", "--enable-autoexec"), ("-Y", "--disable-autoexec")
WITHOUT_EFFECT = ("-b", "--background", "--factory-startup", "-noaudio", *SCRIPTS_ON, *SCRIPTS_OFF)


def leave(status):
    """Without Python's shutdown, in which the module can hang."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def run_python(code, name, error_status):
    try:
        exec(compile(code, name, "exec"), {"__name__": "__main__", "__file__": name})
    except SystemExit as stop:
        leave(stop.code or 0)
    except Exception:
        traceback.print_exc()
        if error_status:
            leave(error_status)


def open_file(path, use_scripts):
    bpy.context.preferences.filepaths.use_scripts_auto_execute = use_scripts
    try:
        bpy.ops.wm.open_mainfile(filepath=path, use_scripts=use_scripts)
    except RuntimeError as error:
        print(error)
        if bpy.data.filepath != os.path.abspath(path):
            leave(1)


def render(scene, first, last, step):
    saved = scene.frame_start, scene.frame_end, scene.frame_step
    scene.render.use_single_layer = False  # the command line ignores it

    def restore(*_):
        """Once the operator has read the range: `-f` leaves the scene's own alone."""
        scene.frame_start, scene.frame_end, scene.frame_step = saved

    scene.frame_start, scene.frame_end, scene.frame_step = first, last, step
    bpy.app.handlers.render_init.insert(0, restore)
    try:
        bpy.ops.render.render(animation=True, scene=scene.name)
    except RuntimeError as error:
        print(error)
    bpy.app.handlers.render_init.remove(restore)
    restore()


def frames_in(text, scene):
    for part in text.split(","):
        first, _, last = part.partition("..")
        if part.startswith("+"):
            yield scene.frame_start + int(part[1:])
        else:
            yield from range(int(first), int(last or first) + 1)


def main(arguments):
    if "--" in arguments:
        arguments = arguments[: arguments.index("--")]
    switches = [it for it in arguments if it in SCRIPTS_ON + SCRIPTS_OFF]
    use_scripts = bpy.context.preferences.filepaths.use_scripts_auto_execute
    use_scripts = switches[-1] in SCRIPTS_ON if switches else use_scripts
    print(f"Blender {bpy.app.version_string}")
    error_status = 0
    rest = iter(it for it in arguments if it not in WITHOUT_EFFECT)
    for argument in rest:
        scene = bpy.context.scene
        match argument:
            case "-v" | "--version":
                break
            case "--python-exit-code":
                error_status = int(next(rest))
            case "-P" | "--python":
                with open(path := next(rest), "rb") as file:
                    run_python(file.read(), path, error_status)
            case "--python-expr":
                run_python(next(rest), "<string>", error_status)
            case "-S" | "--scene":
                bpy.context.window.scene = bpy.data.scenes[next(rest)]
            case "-o" | "--render-output":
                scene.render.filepath = next(rest)
            case "-t" | "--threads":
                scene.render.threads_mode, scene.render.threads = "FIXED", int(next(rest))
            case "-s" | "--frame-start":
                scene.frame_start = int(next(rest))
            case "-e" | "--frame-end":
                scene.frame_end = int(next(rest))
            case "-f" | "--render-frame":
                for frame in list(frames_in(next(rest), scene)):
                    render(scene, frame, frame, 1)
            case "-a" | "--render-anim":
                render(scene, scene.frame_start, scene.frame_end, scene.frame_step)
            case _ if argument.startswith("-"):
                print(f"{argument} is not imitated; add it to {__file__}")
                leave(2)
            case _:
                open_file(argument, use_scripts)
    leave(0)


if __name__ == "__main__":
    main(sys.argv[1:])
