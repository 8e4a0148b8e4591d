"""A job's options and parameter values, as callers give them and as a server takes them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from sqi.model.job_options import OPTIONS
from sqi.protocol.catalog import Parameter
from sqi.protocol.scenes import LONGEST_READING_S, LONGEST_WAIT_S

if TYPE_CHECKING:
    from sqi.templates.value_files import ValueFile

Parameters = Mapping[str, str | int | float | Path]

# For a request at which a worker may read a scene. The server may ask a second worker, whose
# application is newer.
SCENE_TIMEOUT_S = 2 * (LONGEST_WAIT_S + LONGEST_READING_S) + 30


class OptionValues(TypedDict, total=False):
    """New values for a job's options. None leaves one as it is, and a list replaces the list."""

    depends_on: Iterable[str] | None
    depends_on_frames: Iterable[str] | None
    priority: int | None
    project: str | None
    max_attempts: int | None
    retry_delay_seconds: int | None
    failure_limit: int | None
    timeout_seconds: int | None
    stall_timeout_seconds: int | None
    scout: int | None
    hold: bool | None
    max_workers: int | None
    tasks_per_worker: int | str | None  # a number, or "auto"
    exclude: Iterable[str] | None
    only: Iterable[str] | None


def texts(given: Iterable[str]) -> list[str]:
    """A bare string is one text, and not one for each of its letters."""
    return [given] if isinstance(given, str) else list(given)


def option_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given, even where one equals its default."""
    kinds = {it.name: it.kind for it in OPTIONS}
    for name in values.keys() - kinds.keys():
        raise TypeError(f"{name!r} is not a job option; use one of: {', '.join(kinds)}")
    return {
        name: texts(value) if kinds[name] is tuple else value
        for name, value in values.items()
        if value is not None
    }


def with_absolute_paths(
    definitions: Iterable[Parameter], parameters: Parameters, files: "Sequence[ValueFile]" = ()
) -> dict[str, str]:
    """New values for a job that exists. `parameters` override the files, and the last file wins."""
    from sqi.templates.parameters import ParameterSummary, TemplateSummary, absolute_path_values

    # Without their defaults, which would replace the values that the job has.
    declared = tuple(
        ParameterSummary(it.name, it.type, allowed_values=tuple(it.allowed_values or ()))
        for it in definitions
    )
    arguments = {name: str(value) for name, value in parameters.items()}
    return absolute_path_values(
        [(TemplateSummary("", "", declared), Path.cwd())],
        [*((file.values, file.folder) for file in files), (arguments, Path.cwd())],
    )
