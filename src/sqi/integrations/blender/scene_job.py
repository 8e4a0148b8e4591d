"""Makes a job of what a Blender scene says. No I/O: the scene may be on another machine."""

import ntpath
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from sqi.integrations.blender.engines import engine_tag
from sqi.integrations.blender.report import Problem, SceneReport
from sqi.integrations.blender.scene_changes import MOVIE_PARAMETER, record_of
from sqi.integrations.blender.scene_movie import check_output_parameters, movie_parameters
from sqi.integrations.drafts import JobDraft
from sqi.model.matching.requirements import GPU
from sqi.model.versions import can_be_met, is_range

APPLICATION = "blender"  # its tag
PRESET = "blender-batch-render"
SCENE_PARAMETER = "SceneFile"
SCENE_EXTENSION = ".blend"

_ENCODE_PRESET = "ffmpeg-encode"
_DEPEND_ON_WORKER = ("newer-file", "missing-engine", "cpu-fallback")
_SCENE_NAME = re.compile(r"\.blend\d*$", re.IGNORECASE)  # Blender's backups end in a number


@dataclass(frozen=True)
class SceneJob:
    template: str
    source: str
    parameters: dict[str, str]
    problems: list[Problem]  # those that choosing the right worker does not solve
    summary: tuple[str, ...] = ()  # what will be rendered, in words


def is_scene(path: str | os.PathLike[str]) -> bool:
    """By its name alone, since perhaps only workers can see the file."""
    return bool(_SCENE_NAME.search(os.fspath(path).strip().strip("\"'")))


def leaves_frames_to_scene(parameters: Mapping[str, str]) -> bool:
    """Whether these values for `PRESET` need the scene to be read first."""
    return bool(parameters.get(SCENE_PARAMETER)) and not parameters.get("Frames", "").strip()


def allowed_kinds(parameters: Mapping[str, str]) -> list[str]:
    return re.findall(r"[^\s,]+", parameters.get("Allow", ""))


def advice_for(failures: list[Problem], parameters: Mapping[str, str]) -> str:
    kinds = dict.fromkeys([*allowed_kinds(parameters), *(it.kind for it in failures)])
    if "missing-camera" in kinds:  # there is no picture without one
        return "Mend the scene."
    return f"Mend the scene, or render it as it is with the parameter Allow={','.join(kinds)}."


def wants_gpu(report: SceneReport, parameters: Mapping[str, str]) -> bool:
    device = parameters.get("Device")
    return device == "gpu" or (device != "cpu" and report.device == "GPU")


def plan_scene_job(
    report: SceneReport, parameters: Mapping[str, str], *, movie: str | None, farm_has_gpu: bool
) -> SceneJob:
    """`parameters` are those with which the scene was read, and override what it says."""
    values = dict(parameters)
    # A worker reports the path after mapping; the job keeps the submitter's spelling.
    values[SCENE_PARAMETER] = values.get(SCENE_PARAMETER) or report.path
    if leaves_frames_to_scene(values):
        values["Frames"] = _frames(report)
    values["SceneFingerprint"] = report.fingerprint
    check_output_parameters(values)
    draft, source = _named_draft(values)
    # What the Blender that read the scene lacks says nothing about those that will render it.
    problems = [it for it in report.problems if it.kind not in _DEPEND_ON_WORKER]
    problems += _require_version(draft, report.saved_version, values)
    problems += _require_engine(draft, report, "missing-engine" in allowed_kinds(values))
    problems += _require_gpu(draft, report, values, farm_has_gpu)
    if encoding := movie_parameters(report, values, movie):
        if movie and report.is_movie and not values.get("OutputPath"):
            problems = [it for it in problems if not _is_about_main_output(it, report)]
        values |= encoding
        draft.append_preset(_ENCODE_PRESET)
    problems = _with_allowance(problems, values)
    record = record_of({**parameters, **({MOVIE_PARAMETER: movie} if movie else {})}, values)
    return SceneJob(record + draft.text(), source, values, problems, _summary(report, values))


def plan_unread_job(parameters: Mapping[str, str], saved_version: str = "") -> SceneJob:
    """For a scene that nobody can open yet. `parameters` give the frames."""
    values = dict(parameters)
    check_output_parameters(values)
    draft, source = _named_draft(values)
    problems = _require_version(draft, saved_version, values)
    template = record_of(parameters, values) + draft.text()
    return SceneJob(template, source, values, _with_allowance(problems, values))


def source_of_job(template: str, parameters: Mapping[str, str]) -> str:
    """What messages call the template of a job that was made here. Empty for any other job."""
    names = (SCENE_PARAMETER, "SceneFingerprint", "Frames", "JobName")
    is_ours = all(it in parameters for it in names) and "inside_blender.py" in template
    return _source(parameters) if is_ours else ""


def renders_scene(template: str, parameters: Mapping[str, str]) -> bool:
    """Whether it is the preset, or was made of it."""
    return bool(parameters.get(SCENE_PARAMETER)) and "inside_blender.py" in template


def as_opened_here(path: str) -> str:
    """Outside Windows, Blender looks for Z:\\a.png at /z/a.png."""
    if os.name != "nt" and re.match(r"[A-Za-z]:\\", path):
        return "/" + path[0].lower() + path[2:].replace("\\", "/")
    return path


def _source(values: Mapping[str, str]) -> str:
    return f"scene {ntpath.basename(values[SCENE_PARAMETER])}"


def _named_draft(values: dict[str, str]) -> tuple[JobDraft, str]:
    """The draft, and what messages call it. The job's name is added to `values`."""
    draft, file_name = JobDraft(PRESET), ntpath.basename(values[SCENE_PARAMETER])
    values |= draft.name_after(_SCENE_NAME.sub("", file_name)) | values
    return draft, _source(values)


def _with_allowance(problems: list[Problem], values: Mapping[str, str]) -> list[Problem]:
    allowed = allowed_kinds(values)
    return [replace(it, is_failure=False) if it.kind in allowed else it for it in problems]


def _is_about_main_output(problem: Problem, report: SceneReport) -> bool:
    writer = report.writes[0].used_by if report.writes else None
    return problem.kind == "unwritable-output" and problem.message.startswith(f"{writer} ")


def _summary(report: SceneReport, values: Mapping[str, str]) -> tuple[str, ...]:
    size = values.get("Resolution") or f"{report.resolution_x}x{report.resolution_y}"
    image_format = values.get("Format") or report.file_format
    movie = values.get("MovieFile")
    facts = {
        "Scene": f"{report.scene}, saved by Blender {report.saved_version}",
        "Frames": values["Frames"],
        "Camera": report.camera,
        "Layers": ", ".join(report.view_layers),
        "Engine": report.engine + (" on a GPU" if wants_gpu(report, values) else ""),
        "Output": f"{values.get('OutputPath') or report.output_path} ({image_format}, {size})",
        "Movie": movie and f"{movie} ({values.get('FrameRate')} frames a second)",
    }
    return tuple(f"{label:<8}{text}" for label, text in facts.items() if text)


def _frames(report: SceneReport) -> str:
    first, step = report.frame_start, max(report.frame_step, 1)
    last = first + max(report.frame_end - first, 0) // step * step
    if first == last:
        return str(first)
    return f"{first}-{last}" if step == 1 else f"{first}-{last}:{step}"


def _require_version(draft: JobDraft, saved_version: str, values: dict[str, str]) -> list[Problem]:
    saved = ".".join(saved_version.split(".")[:2])
    if not re.fullmatch(r"[0-9]+\.[0-9]+", saved):
        return []
    asked, new_enough = values.get("Version", "").strip(), f">={saved}"
    if asked:
        asked_range = asked if is_range(asked) else f"=={asked}"
        try:
            if not can_be_met(f"{asked_range},<{saved}"):
                return []
            new_enough = f"{asked_range},{new_enough}"
            is_too_old = not can_be_met(new_enough)
        except ValueError:
            return []  # preparing the job refuses it, with examples
        if is_too_old:
            message = (
                f"the scene was saved by Blender {saved}, and Version asks for {asked}, which may "
                "lose some of it. Leave Version out, or ask for a newer one."
            )
            return [Problem(kind="newer-file", message=message, is_failure=True)]
    if "newer-file" not in allowed_kinds(values):
        values["Version"] = new_enough
        origin = f"the scene was saved by Blender {saved}"
        draft.note_origin(f"attr.tag.{APPLICATION}", new_enough, origin)
    return []


def _require_engine(draft: JobDraft, report: SceneReport, may_be_missing: bool) -> list[Problem]:
    if (tag := engine_tag(report.engine)) and not may_be_missing:
        draft.require_tag(tag, f"the scene renders with the engine {report.engine}")
        return []
    return [replace(it, is_failure=False) for it in report.problems if it.kind == "missing-engine"]


def _require_gpu(
    draft: JobDraft, report: SceneReport, values: Mapping[str, str], farm_has_gpu: bool
) -> list[Problem]:
    if not wants_gpu(report, values):
        return []
    asker = "the parameter Device asks" if values.get("Device") == "gpu" else "the scene is set"
    origin = f"{asker} to render on a GPU"
    if farm_has_gpu:
        draft.require_amount(GPU, 1, origin)
        return []
    message = f"{origin}, but no worker with Blender has one, so the CPU will be used"
    return [Problem(kind="cpu-fallback", message=message, is_failure=False)]
