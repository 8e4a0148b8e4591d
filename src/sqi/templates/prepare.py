"""Turns a job template and its parameter values into all that the farm needs to run it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from sqi.model.frames.frame_links import FrameLink
from sqi.model.matching.requirements import Requirements
from sqi.model.plan import StepPlan, TemplateText
from sqi.model.task_space import TaskSpace
from sqi.templates.confinement import run_confined


class PreparedStep(Struct, frozen=True, kw_only=True):
    name: str
    depends_on: tuple[int, ...]  # positions in the job's steps; may point forwards
    frame_links: tuple[FrameLink, ...] = ()  # for some of those
    requirements: Requirements
    tasks: TaskSpace
    plan: StepPlan


class PreparedJob(Struct, frozen=True, kw_only=True):
    name: str
    template_format: Literal["yaml", "json"]
    parameters: dict[str, str]  # every effective value, defaults included
    steps: tuple[PreparedStep, ...]  # in the template's order


def prepare_job(
    text: str,
    values: Mapping[str, str],
    source: str = "template",
    *,
    environments: Sequence[TemplateText] = (),
    fail_on: Sequence[str] = (),
    retry_on: Sequence[str] = (),
) -> PreparedJob:
    """Raises InputError for any fault in the template or the values. Safe in any thread."""
    job: PreparedJob = run_confined(
        "sqi.templates.building:build_job",
        text,
        source,
        dict(values),
        tuple(environments),
        tuple(fail_on),
        tuple(retry_on),
    )
    return job
