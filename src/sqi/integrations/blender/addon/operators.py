"""The panel's buttons."""

from dataclasses import replace
from typing import Any

import bpy  # type: ignore[import-not-found]

from . import session, unsaved
from .options import options_of, request_of, shot_of

_ACTIONS = {
    "ui": "Open the job's page in the browser",
    "cancel": "Stop the job",
    "resume": "Render the remaining frames",
    "retry": "Run the failed and canceled tasks again",
    "download": "Fetch the frames that are missing here",
    "dismiss": "Take the job off this list. It stays on the farm",
}


def why_not(context: Any, *, saves: bool) -> str:
    """What keeps the scene from being sent now."""
    if not bpy.data.filepath:
        return "Save the file first, since the farm renders a saved file"
    if session.is_sending():
        return "A job is being sent"
    if saves and unsaved.describe():
        return ""  # what is known concerns the file as it was
    request = request_of(context)
    if session.is_rendering(request):
        return "The farm is rendering this already"
    if session.check.failing_kinds(request.shot) and not options_of(context).ignores_problems:
        return "Mend the scene's problems, or choose Render Anyway"
    return ""


class Render(bpy.types.Operator):  # type: ignore[misc]
    bl_idname = "sqi.render"
    bl_label = "Render on Farm"
    __annotations__ = {
        "saves": bpy.props.BoolProperty(name="Save First", default=True, options={"SKIP_SAVE"})
    }

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        if reason := why_not(context, saves=properties.saves):
            return reason
        if properties.saves:
            return "Save any changes to the file and its images, and render it on the farm"
        return "Render the file as it was last saved, without your changes"

    def execute(self, context: Any) -> set[str]:
        if reason := why_not(context, saves=self.saves):
            self.report({"WARNING"}, reason)
            return {"CANCELLED"}
        request = request_of(context)
        if self.saves and unsaved.describe():
            try:
                unsaved.save()
            except unsaved.NotSavedError as error:
                self.report({"ERROR"}, str(error))
                return {"CANCELLED"}
        session.send(replace(request, shot=shot_of(context)))
        return {"FINISHED"}


class Check(bpy.types.Operator):  # type: ignore[misc]
    bl_idname = "sqi.check"
    bl_label = "Check for the Farm"
    bl_description = "Check the saved file again, and count the workers that fit"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(bpy.data.filepath)

    def execute(self, context: Any) -> set[str]:
        session.check.forget()
        session.check.want(shot_of(context))
        session.wake()
        return {"FINISHED"}


class ActOnJob(bpy.types.Operator):  # type: ignore[misc]
    bl_idname = "sqi.job"
    bl_label = "Farm Job"
    bl_options = {"INTERNAL"}  # noqa: RUF012
    __annotations__ = {
        "key": bpy.props.StringProperty(),
        "action": bpy.props.EnumProperty(items=[(it, it, "") for it in _ACTIONS]),
    }

    @classmethod
    def description(cls, context: Any, properties: Any) -> str:
        return _ACTIONS[properties.action]

    def execute(self, context: Any) -> set[str]:
        job = next((it for it in session.jobs if it.key == self.key), None)
        if job is None:
            return {"CANCELLED"}
        if self.action == "dismiss":
            session.dismiss(job)
        elif self.action == "cancel":
            job.cancel()
        else:
            job.order(self.action)
        session.wake()
        return {"FINISHED"}
