"""What the add-on knows while Blender runs, and the timer that keeps it up to date.

None of it is Blender's data, so it outlasts undo and the opening of another file.
"""

import bpy  # type: ignore[import-not-found]

from .farm_job import FarmJob
from .request import Request
from .scene_check import SceneCheck

_TICK_S = 0.25
_ENDED_JOBS_KEPT = 2

check = SceneCheck()
jobs: list[FarmJob] = []  # the newest first
revision = 0


def note_other_file() -> None:
    """After a file was saved or opened."""
    global revision
    revision += 1
    check.forget()


def is_sending() -> bool:
    return any(it.is_sending for it in jobs)


def is_rendering(request: Request) -> bool:
    return any(it.is_on_farm and it.request == request for it in jobs)


def send(request: Request) -> None:
    kept = [it for it in jobs if it.job and not it.is_busy][:_ENDED_JOBS_KEPT]
    jobs[:] = [FarmJob(request), *(it for it in jobs if it.is_busy or it in kept)]
    wake()


def dismiss(job: FarmJob) -> None:
    job.stop("job", "download")
    jobs.remove(job)


def wake() -> None:
    if not bpy.app.timers.is_registered(tick):
        bpy.app.timers.register(tick, persistent=True)


def tick() -> float | None:
    """The seconds to the next call. With nothing to wait for, the add-on costs nothing."""
    for job in jobs:
        job.advance()
    check.advance(may_start=not is_sending())  # a submission has the scene loaded too
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "PROPERTIES":
                area.tag_redraw()
    return _TICK_S if check.is_busy or any(it.is_busy for it in jobs) else None


def close() -> None:
    """Uploads and downloads go on without Blender, and end by themselves."""
    if bpy.app.timers.is_registered(tick):
        bpy.app.timers.unregister(tick)
    check.forget()
    for job in jobs:
        job.stop("job")
    jobs.clear()
