"""Looking a job template over before all its parameters have values."""

from collections.abc import Mapping

from msgspec import Struct

from sqi.templates.confinement import run_confined
from sqi.templates.prepare import PreparedJob


class CheckedJob(Struct, frozen=True):
    stand_ins: dict[str, str]  # for the required parameters that were given no value
    job: PreparedJob | None  # None when the steps cannot be made without the true values


def check_job(text: str, values: Mapping[str, str], source: str) -> CheckedJob:
    """Raises InputError for a fault in the template or in the values that were given."""
    checked: CheckedJob = run_confined(
        "sqi.templates.stand_ins:build_with_stand_ins", text, source, dict(values)
    )
    return checked
