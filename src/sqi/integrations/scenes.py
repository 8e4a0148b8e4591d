"""A scene in place of a template. Client and server make the job here, so they make the same."""

from sqi.integrations.blender.reading import NewerFileError, read_scene
from sqi.integrations.blender.report import Problem, SceneReport
from sqi.integrations.blender.scene_changes import (
    MOVIE_PARAMETER,
    moves_movie_images,
    needs_reading,
    values_as_asked,
    values_for_edit,
)
from sqi.integrations.blender.scene_job import (
    APPLICATION,
    PRESET,
    SCENE_EXTENSION,
    SCENE_PARAMETER,
    SceneJob,
    advice_for,
    allowed_kinds,
    as_opened_here,
    is_scene,
    leaves_frames_to_scene,
    plan_scene_job,
    plan_unread_job,
    renders_scene,
    source_of_job,
    wants_gpu,
)

__all__ = [
    "APPLICATION",
    "MOVIE_PARAMETER",
    "PRESET",
    "SCENE_EXTENSION",
    "SCENE_PARAMETER",
    "NewerFileError",
    "Problem",
    "SceneJob",
    "SceneReport",
    "advice_for",
    "allowed_kinds",
    "as_opened_here",
    "is_scene",
    "leaves_frames_to_scene",
    "moves_movie_images",
    "needs_reading",
    "plan_scene_job",
    "plan_unread_job",
    "read_scene",
    "renders_scene",
    "source_of_job",
    "values_as_asked",
    "values_for_edit",
    "wants_gpu",
]
