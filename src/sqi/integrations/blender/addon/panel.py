"""The panel in the Render properties. Drawing starts no process and reads no file."""

import textwrap
from collections.abc import Iterable
from typing import Any

import bpy  # type: ignore[import-not-found]

from . import session, unsaved, wording
from .farm_job import FarmJob
from .operators import why_not
from .options import options_of, shot_of
from .wording import Line

# Labels do not wrap. These are in pixels at a scale of 1.
_CHARACTER_WIDTH, _MARGINS = 6.1, 75
_MOST_ROWS = 12


class Panel(bpy.types.Panel):  # type: ignore[misc]
    bl_idname = "SQI_PT_render_on_farm"
    bl_label = "Render on farm"
    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"
    bl_context = "render"
    # While it is open, each save has another Blender load the scene.
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012

    def draw(self, context: Any) -> None:
        scale = context.preferences.system.ui_scale or 1
        columns = int((context.region.width / scale - _MARGINS) / _CHARACTER_WIDTH)
        draw_panel(self.layout, context, max(columns, 16))


def draw_panel(layout: Any, context: Any, columns: int) -> None:
    if bpy.data.filepath:
        session.check.want(shot_of(context))
        if session.check.is_busy:
            session.wake()
        _draw_options(layout.column(), context)
        _draw_check(layout.box(), context, columns)
        _draw_render_buttons(layout, context, columns)
    else:
        _draw_lines(layout, [Line(f"{why_not(context, saves=True)}.", "INFO")], columns)
        layout.operator("wm.save_as_mainfile", text="Save As...", icon="FILE_TICK")
    for job in session.jobs:
        _draw_job(layout.box(), job, columns)


def _draw_options(layout: Any, context: Any) -> None:
    options, scene = options_of(context), context.scene
    layout.use_property_split, layout.use_property_decorate = True, False
    whole_range = f"{scene.frame_start}-{scene.frame_end}"
    layout.prop(options, "frames", text="Frames" if options.frames else f"Frames ({whole_range})")
    for name in ("priority", "scout", "movie", "sends_files"):
        layout.prop(options, name)
    failing = session.check.failing_kinds(shot_of(context))
    if options.runs_scripts or "script-skipped" in failing:
        layout.prop(options, "runs_scripts")
    if options.ignores_problems or failing:
        layout.prop(options, "ignores_problems")


def _draw_check(layout: Any, context: Any, columns: int) -> None:
    check = session.check
    if check.answer:
        lines = wording.problem_lines(check.answer, bpy.data.filepath)
        lines += wording.worker_lines(check.answer, sends_files=options_of(context).sends_files)
    elif check.error:
        lines = [wording.failure(check.error)]
    else:
        lines = [Line("Waits for the sending" if session.is_sending() else "Checking...", "TIME")]
    heading = layout.row()
    heading.label(text="The saved file")
    heading.operator("sqi.check", text="", icon="FILE_REFRESH", emboss=False)
    _draw_lines(layout, lines, columns)


def _draw_render_buttons(layout: Any, context: Any, columns: int) -> None:
    changes = unsaved.describe()
    if changes:
        _draw_lines(layout, [Line(f"Unsaved changes in {changes}", "INFO")], columns)
    main = layout.row()
    main.scale_y, main.enabled = 1.4, not why_not(context, saves=True)
    text = "Save and Render on Farm" if changes else "Render on Farm"
    main.operator("sqi.render", text=text, icon="RENDER_ANIMATION").saves = True
    if changes:
        other = layout.row()
        other.enabled = not why_not(context, saves=False)
        other.operator("sqi.render", text="Render as Last Saved").saves = False


def _draw_job(layout: Any, farm_job: FarmJob, columns: int) -> None:
    def button(row: Any, action: str, **looks: Any) -> None:
        properties = row.operator("sqi.job", **looks)
        properties.key, properties.action = farm_job.key, action

    job, title = farm_job.job, wording.job_heading(farm_job)
    heading = layout.row()
    heading.label(text=title.text, icon=title.icon, translate=False)
    # Beside a job that runs, a cross would be taken for Cancel.
    if not (farm_job.is_sending or farm_job.is_on_farm) or "job" in farm_job.errors:
        button(heading, "dismiss", text="", icon="PANEL_CLOSE", emboss=False)
    if job and farm_job.is_on_farm:
        # Blender has no progress bar before 4.0, so this is a pressed button beside a plain one.
        share = wording.share_done(job)
        bar = layout.split(factor=share, align=True) if 0 < share < 1 else layout.row()
        bar.scale_y = 0.4
        for is_done in [True] * (share > 0) + [False] * (share < 1):
            button(bar, "ui", text=" ", depress=is_done)
    _draw_lines(layout, wording.job_lines(farm_job), columns)

    if job and job["awaits_approval"]:
        button(layout, "resume", text="Approve", icon="PLAY")
    if "download" in farm_job.errors:
        button(layout, "download", text="Fetch Again", icon="IMPORT")
    if job or farm_job.is_sending:
        row = layout.row()
        if job:
            button(row, "ui", text="Open in Browser", icon="URL")
        if farm_job.is_sending or farm_job.is_on_farm:
            button(row, "cancel", text="Cancel", icon="CANCEL")
        elif job and job["status"] != "completed":
            button(row, "retry", text="Retry", icon="FILE_REFRESH")


def _draw_lines(layout: Any, lines: Iterable[Line], columns: int) -> None:
    for line in lines:
        block = layout.column(align=True)
        block.alert, block.scale_y = line.is_alert, 0.8
        rows = [row for part in line.text.splitlines() for row in textwrap.wrap(part, columns)]
        if len(rows) > _MOST_ROWS:  # the end of a message has the fix
            rows = [*rows[: _MOST_ROWS - 4], "...", *rows[-3:]]
        for index, row in enumerate(rows):
            block.label(text=row, icon="BLANK1" if index else line.icon, translate=False)
