"""The paths that a job names, and what it does with each."""

import json
import ntpath
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqi.client.local_scenes import read_here
from sqi.client.template import Template
from sqi.integrations import scenes
from sqi.model.output_paths import is_output
from sqi.model.paths import form_of
from sqi.templates.asset_references import read_asset_references
from sqi.templates.parameters import ParameterSummary, describe_template

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")
_FIRST_NUMBER = re.compile(r"-?[0-9][^/\\]*$")


class Reference(NamedTuple):
    path: str  # full, and without `..`
    origin: str  # for messages
    data_flow: str  # IN, OUT, INOUT or NONE
    is_folder: bool = False
    is_in_scene: bool = False  # the scene's own checks tell whether it may be missing


def find_references(template: Template, values: Mapping[str, str]) -> list[Reference]:
    """`values` are those that the job is submitted with."""
    is_scene = scenes.renders_scene(template.text, values)
    found = [
        _reference(path, f"parameter {it.name}", _data_flow(it), _names_folder(it, path))
        for it, path in _path_values(template, values)
        if not (is_scene and path.startswith("//") and it.name != scenes.SCENE_PARAMETER)
    ]
    assets = read_asset_references(template.bundle) if template.bundle else []
    found += [_reference(it.path, it.place, it.data_flow, it.is_folder) for it in assets]
    if is_scene:
        report = template.report or read_here(values)
        reads = [it.path for it in report.reads] + report.also_reads
        writes = [_FIRST_NUMBER.sub("#", it.path) for it in report.writes]
        found += [
            _reference(path, "the scene", data_flow, False)._replace(is_in_scene=True)
            for paths, data_flow in ((reads, "IN"), (writes, "OUT"))
            for path in paths
            if form_of(path)
        ]
    return found


def plain_values(
    template: Template, values: Mapping[str, str], earlier_outputs: Iterable[str]
) -> dict[str, str]:
    """Workers map paths by their text. So none may have `..`, and one that leads through a link to
    the outputs of an earlier job is spelt as that job spells it."""
    folders = {Path(os.path.realpath(it)): it for it in earlier_outputs}
    is_scene = scenes.renders_scene(template.text, values)

    def plain(path: str) -> str:
        if not form_of(path) or path.startswith("//"):
            return path
        clean = _normalised(path)
        real = Path(os.path.realpath(clean))
        for place, spelling in () if is_scene else folders.items():
            if real.is_relative_to(place):
                clean = str(Path(spelling, real.relative_to(place)))
        return clean + path[-1] * (path[-1] in "/\\" and clean[-1] not in "/\\")

    result = dict(values)
    for parameter, path in _path_values(template, values):
        if (clean := plain(path)) != path and not parameter.allowed_values:
            if parameter.type == "PATH":
                result[parameter.name] = clean
            else:
                listed = json.loads(result.get(parameter.name, parameter.default or ""))
                result[parameter.name] = json.dumps([clean if it == path else it for it in listed])
    return result


def undeclared_paths(template: Template, values: Mapping[str, str]) -> list[str]:
    """The parameters that look like inputs, and are not uploaded."""
    unknown = (it for it in _path_values(template, values) if not it[0].data_flow)
    return [it.name for it, path in unknown if _data_flow(it) == "NONE" and os.path.exists(path)]


def _names_folder(parameter: ParameterSummary, path: str) -> bool:
    """OpenJD's default is a folder, but many templates leave the type out for a file too."""
    if parameter.object_type:
        return parameter.object_type != "FILE"
    return os.path.isdir(path) or not _EXTENSION.search(path)


def _data_flow(parameter: ParameterSummary) -> str:
    return parameter.data_flow or ("OUT" if is_output(parameter.name, "") else "NONE")


def _path_values(
    template: Template, values: Mapping[str, str]
) -> Iterator[tuple[ParameterSummary, str]]:
    for one in (*template.environments, template):
        for it in describe_template(one.text, one.source).parameters:
            text = values.get(it.name, it.default or "")
            paths = [text] if it.type == "PATH" else []
            if it.type == "LIST[PATH]":
                with suppress(ValueError, TypeError, RecursionError):  # the server says why not
                    paths = [path for path in json.loads(text) if isinstance(path, str)]
            yield from ((it, path) for path in paths if form_of(path))


def _normalised(path: str) -> str:
    if form_of(path) == "WINDOWS" and (os.name == "nt" or not path.startswith("//")):
        clean = ntpath.normpath(path + "\\" * path.endswith(":"))
        return clean.rstrip("\\") if clean.startswith("\\\\") else clean
    return "/" + posixpath.normpath(path).lstrip("/")


def _reference(path: str, origin: str, data_flow: str, is_folder: bool) -> Reference:
    clean = _normalised(path)
    is_folder = path.endswith(("/", "\\")) or (
        os.path.isdir(clean) if os.path.exists(clean) and data_flow != "OUT" else is_folder
    )
    return Reference(clean, origin, data_flow, is_folder and not os.path.isfile(clean))
