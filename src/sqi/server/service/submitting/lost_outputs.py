"""Warns of a job whose results would be removed with its tasks' own folders."""

from collections.abc import Mapping

from sqi.model.job_warnings import JobWarning, tidy
from sqi.model.output_paths import is_output, is_relative
from sqi.model.parameter_errors import ParameterError
from sqi.model.paths import path_values
from sqi.server.service.submitting.submission import Submission
from sqi.server.service.template_reader import in_reader
from sqi.templates.describe import describe_parameters
from sqi.templates.prepare import PreparedJob

KIND = "relative-output"

_MAX_WARNINGS = 10
_LONGEST_SHOWN = 300


async def warn_of_lost_outputs(request: Submission, job: PreparedJob) -> tuple[JobWarning, ...]:
    messages = [
        f"parameter {name} is {_loss(path)}; submit again with a full path on shared storage"
        for name, path in (await _relative_outputs(request, job)).items()
    ]
    return tuple(JobWarning(*tidy(KIND, it)) for it in messages[:_MAX_WARNINGS])


async def refuse_lost_outputs(
    request: Submission, job: PreparedJob, earlier: Mapping[str, str]
) -> None:
    """For an edit, which can simply be given again. Values that it keeps are left alone."""
    for name, path in (await _relative_outputs(request, job)).items():
        if job.parameters[name] != earlier.get(name):
            advice = f"{_loss(path)}; give a full path on shared storage"
            raise ParameterError(f"parameter {name} would be {advice}", {name: f"it is {advice}"})


async def _relative_outputs(request: Submission, job: PreparedJob) -> dict[str, str]:
    paths = path_values(job.steps[0].plan.job_parameters)
    relative = {name: path for name, path in paths if is_relative(path)}
    if not relative:
        return {}  # and the template need not be read again
    described = await in_reader(describe_parameters, request.template, request.source)
    outputs = (it["name"] for it in described if is_output(it["name"], it["data_flow"]))
    return {name: relative[name] for name in outputs if name in relative}


def _loss(path: str) -> str:
    return (
        f"{path[:_LONGEST_SHOWN]!r}, which is not a full path, so what is written there goes to "
        "the task's own folder and is removed with it"
    )
