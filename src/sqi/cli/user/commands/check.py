"""`sqi check`."""

from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import check_template, chosen_template, connect, template_options
from sqi.cli.common.terminal import note, say, warn
from sqi.cli.user.explanations import describe_fit, is_blocked, print_step
from sqi.errors import SqiError
from sqi.formatting import counted
from sqi.model.plan import TemplateText
from sqi.protocol.api import StepExplanation

if TYPE_CHECKING:
    from sqi.client import Template

_SERVER_TIMEOUT_S = 3


@click.command()
@template_options
def check(template_path: str | None, preset: str | None, parameters: dict[str, str]) -> None:
    """Check a job or environment template, and count the workers that fit it.

    Nothing is submitted, and no server is needed. The exit status is 0 when the template and the
    given values are valid: missing parameters, spellings that other OpenJD systems refuse and the
    farm's answer are advice.

    \b
    Examples:
      sqi check job.yaml -p Frames=1-100
      sqi check bundle/ --environment studio.yaml --parameters shot.yaml
      sqi check --preset blender-batch-render
    """
    from sqi.templates.checking import is_environment_template

    template = chosen_template(template_path, preset)
    if is_environment_template(template.text, template.source):
        _check_environment(template, parameters)
        return
    checked = check_template(template, parameters)
    job, placeholders = checked.job, checked.placeholders
    size = ""
    if job and not placeholders:  # a placeholder for the frames would give a false count
        tasks = sum(step.tasks.count for step in job.steps)
        size = f": {counted(len(job.steps), 'step')}, {counted(tasks, 'task')}"
    say(f"{template.source} is valid{size}.")
    for warning in () if preset else checked.warnings:  # a preset is not the user's to edit
        warn(warning)
    if placeholders:
        warn(f"to submit it, add {' '.join(f'-p {name}=...' for name in placeholders)}")
    if job is None:
        note("Its steps depend on those values, so they are checked once you give them.")
        return
    steps = _check_on_server(template, {**parameters, **placeholders})
    for step in steps:
        print_step(step, describe_fit(step))
    if placeholders and any(map(is_blocked, steps)):
        assumed = ", ".join(f"{name}={value}" for name, value in placeholders.items())
        note(f"These counts assume {assumed}.")


def _check_environment(template: "Template", parameters: dict[str, str]) -> None:
    from sqi.templates.checking import check_environments

    texts = [TemplateText(one.text, one.source) for one in (*template.environments, template)]
    checked = check_environments(texts, template.values_to_send(parameters))
    say(f"{template.source} is valid: an environment template.")
    for warning in checked.warnings:
        warn(warning)
    if checked.placeholders:
        warn(f"jobs that use it need {' '.join(f'-p {name}=...' for name in checked.placeholders)}")


def _check_on_server(template: "Template", values: dict[str, str]) -> list[StepExplanation]:
    from sqi.client import Client

    try:
        # A large template may take the server a while, but a silent server must not hold us up.
        with Client(timeout_s=_SERVER_TIMEOUT_S) as probe:
            probe.server_version()
        return connect().check(template, values).steps
    except SqiError as error:
        note(f"Workers were not counted: {error}")
        return []
