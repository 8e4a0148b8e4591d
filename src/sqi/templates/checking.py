"""Checks a template before all its parameters have values."""

import json
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sqi.model.plan import TemplateText
from sqi.templates.confinement import run_confined
from sqi.templates.parts import ENVIRONMENT_VERSION, JOB_VERSION, parse_template
from sqi.templates.prepare import PreparedJob

_EMPTY_JOB = {
    "specificationVersion": JOB_VERSION,
    "name": "Empty",
    "steps": [{"name": "Empty", "script": {"actions": {"onRun": {"command": "true"}}}}],
}


class CheckedJob(Struct, frozen=True):
    placeholders: dict[str, str]  # made-up values for the required parameters that have none
    job: PreparedJob | None  # None when the steps cannot be made without the true values
    warnings: tuple[str, ...] = ()  # about what other OpenJD systems refuse


def check_job(
    text: str, values: Mapping[str, str], source: str, environments: Sequence[TemplateText] = ()
) -> CheckedJob:
    """Raises InputError for a fault in a template or in the values that were given."""
    checked: CheckedJob = run_confined(
        "sqi.templates.placeholders:build_with_placeholders",
        text,
        source,
        dict(values),
        tuple(environments),
    )
    return checked


def check_environments(
    environments: Sequence[TemplateText], values: Mapping[str, str]
) -> CheckedJob:
    """Checks one or more, each by itself and all together, around a job that does nothing."""
    return check_job(json.dumps(_EMPTY_JOB), values, environments[-1].source, environments)


def is_environment_template(text: str, source: str) -> bool:
    root = parse_template(text, source)
    version = root.optional("specificationVersion")
    if version and version.text() in (JOB_VERSION, ENVIRONMENT_VERSION):
        return version.text() == ENVIRONMENT_VERSION
    return root.child("environment") is not None and root.child("steps") is None
