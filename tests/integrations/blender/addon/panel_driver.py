"""Reads the panel and presses its buttons, inside a Blender that has the add-on."""

import os
import sys
import time
import traceback
from types import SimpleNamespace

import bpy

if bpy.app.factory_startup:  # as the `bpy` module starts
    bpy.ops.wm.read_userpref()

from sqi_farm import panel, session

TIMEOUT_S = int(os.environ.get("SQI_TEST_TIMEOUT_S", "90"))


class Layout:
    """Records what is drawn, and refuses what this version's real layout would refuse."""

    def __init__(self, drawn):
        vars(self).update(drawn=drawn, enabled=True)

    def __setattr__(self, name, value):
        assert name in bpy.types.UILayout.bl_rna.properties, name
        vars(self)[name] = value

    def __getattr__(self, name):
        known = bpy.types.UILayout.bl_rna.functions[name].parameters

        def draw(*arguments, **looks):
            assert all(it in known for it in looks), looks
            assert "icon" not in looks or looks["icon"] in known["icon"].enum_items, looks
            if name == "label":
                self.drawn.labels.append(looks["text"])
            elif name == "prop":
                self.drawn.fields.append(arguments[0].bl_rna.properties[arguments[1]].name)
            elif name == "operator":
                values = SimpleNamespace()
                if self.enabled:
                    self.drawn.buttons.setdefault(looks["text"], (arguments[0], values))
                return values
            return Layout(self.drawn)

        return draw


def look():
    drawn = SimpleNamespace(labels=[], fields=[], buttons={})
    panel.draw_panel(Layout(drawn), bpy.context, columns=1000)
    return drawn


def text():
    return "\n".join(look().labels)


def options():
    return bpy.context.window_manager.sqi_farm


def click(button):
    name, values = look().buttons[button]
    group, operator = name.split(".")
    return getattr(getattr(bpy.ops, group), operator)(**vars(values))


def play(story):
    """`story` yields each text that it waits to see in the panel, or a condition."""

    def steps():
        for wanted in story:
            deadline = time.monotonic() + TIMEOUT_S
            while not (wanted() if callable(wanted) else wanted in text()):
                assert time.monotonic() < deadline, f"no {wanted!r} in:\n{text()}"
                yield
        print("\nThe story has ended.", flush=True)

    def step(running=steps()):  # noqa: B008
        try:
            next(running)
        except StopIteration:
            if not bpy.app.background:
                bpy.ops.wm.quit_blender()
            return None
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        return 0.05

    if not bpy.app.background:
        bpy.app.timers.register(step, first_interval=0.1, persistent=True)
        return
    while pause_s := step():
        time.sleep(pause_s)
        # Without a window, Blender calls no timers.
        if bpy.app.timers.is_registered(session.tick) and session.tick() is None:
            bpy.app.timers.unregister(session.tick)
