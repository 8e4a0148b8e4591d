"""Makes a template of a scene: has it read, here or on a worker, and plans the job."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sqi.client.client import Client
from sqi.client.local_programs import newest_program
from sqi.client.local_scenes import read_here
from sqi.client.remote_scenes import read_on_worker
from sqi.client.template import Template
from sqi.errors import InputError, SqiError
from sqi.formatting import counted
from sqi.integrations import scenes
from sqi.integrations.scenes import SCENE_PARAMETER, Problem, SceneReport
from sqi.model.paths import PathRule, form_of
from sqi.model.versions import numeric_parts
from sqi.templates.parameters import absolute_path

MAX_PROBLEMS_SHOWN = 20

_GPU_PROBE = f"""
specificationVersion: jobtemplate-2023-09
name: Any GPU
steps:
  - name: Any GPU
    hostRequirements:
      attributes:
        - name: attr.tag.{scenes.APPLICATION}
          anyOf: ["true"]
      amounts:
        - name: amount.worker.gpu
          min: 1
    script:
      actions:
        onRun:
          command: "true"
"""


class _NoReaderError(SqiError):
    """The scene may be sound, but nothing is at hand that can open it."""

    def __init__(self, here: str, on_farm: SqiError, needs_version: str) -> None:
        super().__init__(f"{here}; {on_farm}")
        self.here, self.needs_version = here, needs_version


@dataclass(frozen=True)
class Destination:
    """Where the job will go. It is asked only what this machine cannot answer."""

    connect: Callable[[], Client]
    farm: str | None = None
    queue: str | None = None
    is_this_machine: bool = False
    gets_files: bool = False  # they are uploaded, so the workers see what this machine sees

    def read(self, path: str, values: Mapping[str, str]) -> SceneReport:
        return read_on_worker(self.connect(), path, values, farm=self.farm, queue=self.queue)

    def has_gpu(self) -> bool:
        with suppress(SqiError):
            probe = self.connect().check(Template(_GPU_PROBE), farm=self.farm, queue=self.queue)
            return probe.steps[0].fitting_worker_count > 0
        return True  # a farm that cannot be asked is not said to lack one

    def maps(self) -> Callable[[str], bool]:
        """Tells whether a storage location gives a path another name on some workers."""
        roots: list[str] = []
        with suppress(SqiError):
            for location in self.connect().storage_locations.all():
                if len(set(location.roots.values())) > 1:
                    roots += location.roots.values()
        rules = [PathRule(form, root, root) for root in roots if (form := form_of(root))]
        return lambda path: any(rule.covers(path) for rule in rules)


def with_scene_file(
    parameters: Mapping[str, str | int | float | Path], path: str | os.PathLike[str]
) -> dict[str, str | int | float | Path]:
    if SCENE_PARAMETER in parameters:
        raise InputError(f"the scene is named twice; leave out the parameter {SCENE_PARAMETER}")
    text = os.fspath(path)
    if not os.path.lexists(text):
        text = text.strip().strip("\"'")  # as "Copy as path" gives it
    return {**parameters, SCENE_PARAMETER: text}


def fit_to_scene(
    preset: Template,
    parameters: Mapping[str, str | int | float | Path],
    movie: str | os.PathLike[str] | None,
    destination: Destination,
) -> Template:
    """The scene's job, with its values and its problems, and the environments of `preset`."""
    values = preset.values_to_send(parameters)
    movie = None if movie is None else absolute_path("MovieFile", os.fspath(movie), Path.cwd())
    if os.path.isdir(output := values.get("OutputPath", "")) and not output.startswith("//"):
        values["OutputPath"] = os.path.join(output, "")  # or it would start the files' names
    own_report = None
    try:
        report, own_report = _read(values, destination)
    except _NoReaderError as error:
        if movie is not None or scenes.leaves_frames_to_scene(values):
            raise
        job = scenes.plan_unread_job(values, error.needs_version)
        cause = f"the scene was not read, as no worker could do it now and {error.here}"
        job.problems.append(Problem("unread-scene", cause, is_failure=False))
    else:
        has_gpu = scenes.wants_gpu(report, values) and destination.has_gpu()
        job = scenes.plan_scene_job(report, values, movie=movie, farm_has_gpu=has_gpu)
    return Template(
        job.template,
        job.source,
        environments=preset.environments,
        values=tuple(job.parameters.items()),
        problems=(*job.problems, *_movie_problems(job.parameters, destination)),
        summary=job.summary,
        report=own_report,
    )


def refuse_failures(template: Template) -> None:
    failures = [it for it in template.problems if it.is_failure]
    if not failures:
        return
    lines = [f"{template.source} has {counted(len(failures), 'problem')}:"]
    lines += [f"  {line}" for line in describe_problems(failures)]
    lines.append(scenes.advice_for(failures, dict(template.values)))
    raise InputError("\n".join(lines))


def describe_problems(problems: list[Problem]) -> list[str]:
    lines = [f"[{it.kind}] {it.message}" for it in problems[:MAX_PROBLEMS_SHOWN]]
    if hidden := len(problems) - len(lines):
        lines.append(f"and {hidden:,} more")
    return lines


def _read(
    values: Mapping[str, str], destination: Destination
) -> tuple[SceneReport, SceneReport | None]:
    """The report that counts, and this machine's own if it has one."""
    path = values[SCENE_PARAMETER]
    if os.path.isdir(path):
        raise InputError(f"the scene {path} is a folder; name the file itself")
    if destination.gets_files:
        report = read_here(values)
        return _as_workers_see(report, values, destination), report
    if not os.path.exists(path):
        if destination.is_this_machine or _folder_is_here(path):
            raise InputError(f"the scene {path} does not exist; check its name")
        try:
            return destination.read(path, values), None
        except SqiError as error:
            raise InputError(f"the scene {path} is not on this machine, and {error}") from error
    program = newest_program(scenes.APPLICATION)
    if program is None:
        why = f"this machine has no {scenes.APPLICATION} to read {path}"
        return _read_elsewhere(values, destination, why), None
    try:
        report = scenes.read_scene(program, path, values)
    except scenes.NewerFileError as error:
        why = str(error).rstrip(".")
        return _read_elsewhere(values, destination, why, error.saved_version), None
    if numeric_parts(report.read_by_version)[:2] < numeric_parts(report.saved_version)[:2]:
        # It may have dropped what it does not know.
        with suppress(SqiError):
            return destination.read(path, _at_least(report.saved_version, values)), report
    if destination.is_this_machine:
        return report, report
    return _as_workers_see(report, values, destination), report


def _read_elsewhere(
    values: Mapping[str, str], destination: Destination, why: str, needs_version: str = ""
) -> SceneReport:
    path = values[SCENE_PARAMETER]
    try:
        return destination.read(path, _at_least(needs_version, values))
    except InputError as error:  # a worker has tried
        raise InputError(f"{why}; {error}") from error
    except SqiError as error:
        raise _NoReaderError(why, error, needs_version) from error


def _at_least(version: str, values: Mapping[str, str]) -> dict[str, str]:
    is_open = version and not values.get("Version")
    return {**values, "Version": f">={version}"} if is_open else dict(values)


def _as_workers_see(
    report: SceneReport, values: Mapping[str, str], destination: Destination
) -> SceneReport:
    """A file may be out of this machine's reach, and still within the workers'."""
    failed = {it.kind for it in report.problems if it.is_failure}
    suspects = {
        kind: paths
        for kind, paths in (
            ("missing-file", [it.path for it in report.reads if not it.exists]),
            ("unwritable-output", [it.path for it in report.writes]),
        )
        if kind in failed and paths
    }
    if not suspects:
        return report
    is_mapped = destination.maps()
    every = [path for paths in suspects.values() for path in paths]
    if not any(is_mapped(path) or not _folder_is_here(path) for path in every):
        return report
    with suppress(SqiError):
        if not destination.gets_files:
            return destination.read(values[SCENE_PARAMETER], values)
    # Each task checks again, so a doubt need not stop the job. Allow would end that check too.
    doubtful = {kind for kind, paths in suspects.items() if all(map(is_mapped, paths))}
    advice = "That is on this machine; no worker could be asked how it looks after path mapping."
    problems = [
        Problem(it.kind, f"{it.message.rstrip('.')}. {advice}", is_failure=False)
        if it.kind in doubtful
        else it
        for it in report.problems
    ]
    return msgspec.structs.replace(report, problems=problems)


def _movie_problems(values: Mapping[str, str], destination: Destination) -> list[Problem]:
    """The movie is written last, when a fault in its path would have cost the most."""
    movie = values.get("MovieFile", "")
    if not (os.path.isabs(movie) and os.path.exists(values[SCENE_PARAMETER])):
        return []
    nearest = next((it for it in Path(movie).parents if os.path.exists(it)), None)
    if os.path.isdir(movie):
        cause = "it is a folder"
    elif nearest and not nearest.is_dir():
        cause = f"{nearest} is not a folder"
    elif nearest and not os.access(nearest, os.W_OK | os.X_OK):
        cause = f"{nearest} cannot be written"
    else:
        return []
    if not destination.is_this_machine and destination.maps()(movie):
        return []
    kind, message = "unwritable-output", f"the movie cannot be saved as {movie}: {cause}."
    return [Problem(kind, message, is_failure=kind not in scenes.allowed_kinds(values))]


def _folder_is_here(path: str) -> bool:
    return os.path.isabs(path) and os.path.isdir(os.path.dirname(path))
