"""`sqi check`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from sqi.cli.common.options import check_template, connect, json_option, template_options
from sqi.cli.common.terminal import note, print_json, say, warn
from sqi.cli.user.explanations import describe_fit, is_blocked, print_step
from sqi.cli.user.job_options import job_option_flags
from sqi.cli.user.scenes import chosen_job, movie_option, report_problems
from sqi.errors import SqiError
from sqi.formatting import counted
from sqi.model.job_options import JobOptions
from sqi.model.plan import TemplateText
from sqi.protocol.api import StepExplanation

if TYPE_CHECKING:
    from sqi.client import Client, Template

_SERVER_TIMEOUT_S = 3


@click.command()
@template_options
@movie_option
@job_option_flags("only", "exclude")
@json_option
def check(
    template_path: str | None,
    preset: str | None,
    parameters: dict[str, str],
    movie: str | None,
    options: JobOptions,
    as_json: bool,
) -> None:
    """Check a scene, or a job or environment template, and count the workers that fit it.

    Nothing is submitted, and no server is needed. The exit status is 0 when the template and the
    given values are valid: missing parameters, spellings that other OpenJD systems refuse and the
    farm's answer are advice. A scene is valid when it has no problem that would fail its render.

    \b
    Examples:
      sqi check shot.blend
      sqi check job.yaml -p Frames=1-100
      sqi check bundle/ --environment studio.yaml --parameters shot.yaml
      sqi check --preset blender-batch-render
    """
    from sqi.integrations.scenes import PRESET
    from sqi.templates.checking import is_environment_template

    template, parameters = chosen_job(template_path, preset, parameters, movie, _connect_at_once)
    if is_environment_template(template.text, template.source):
        _check_environment(template, parameters, as_json)
        return
    checked = check_template(template, parameters)
    job, placeholders = checked.job, checked.placeholders
    # Neither a preset nor a scene's template is the user's to edit.
    warnings = () if preset or template.values else checked.warnings
    # That preset takes its frames from the scene.
    wanted = [it for it in placeholders if (preset, it) != (PRESET, "Frames")]
    values = {**parameters, **placeholders}
    if as_json:
        steps, server_error = _check_on_server(template, values, options) if job else ([], None)
        _print_result(template, warnings, wanted, steps, server_error)
        report_problems(template)
        return
    for line in template.summary:
        say(line)
    report_problems(template)
    size = ""
    if job and not placeholders:  # a placeholder for the frames would give a false count
        tasks = sum(step.tasks.count for step in job.steps)
        size = f": {counted(len(job.steps), 'step')}, {counted(tasks, 'task')}"
    say(f"{template.source} is valid{size}.")
    for warning in warnings:
        warn(warning)
    if wanted:
        warn(f"to submit it, add {' '.join(f'-p {name}=...' for name in wanted)}")
    if job is None:
        note("Its steps depend on those values, so they are checked once you give them.")
        return
    steps, server_error = _check_on_server(template, values, options)
    if server_error:
        note(f"Workers were not counted: {server_error}")
    for step in steps:
        print_step(step, describe_fit(step))
    if placeholders and any(map(is_blocked, steps)):
        assumed = ", ".join(f"{name}={value}" for name, value in placeholders.items())
        note(f"These counts assume {assumed}.")


def _check_environment(template: "Template", parameters: dict[str, str], as_json: bool) -> None:
    from sqi.templates.checking import check_environments

    texts = [TemplateText(one.text, one.source) for one in (*template.environments, template)]
    checked = check_environments(texts, template.values_to_send(parameters))
    if as_json:
        _print_result(template, checked.warnings, checked.placeholders)
        return
    say(f"{template.source} is valid: an environment template.")
    for warning in checked.warnings:
        warn(warning)
    if checked.placeholders:
        warn(f"jobs that use it need {' '.join(f'-p {name}=...' for name in checked.placeholders)}")


def _print_result(
    template: "Template",
    warnings: Iterable[str],
    missing_parameters: Iterable[str],
    steps: Sequence[StepExplanation] = (),
    server_error: str | None = None,
) -> None:
    print_json(
        {
            "source": template.source,
            "is_valid": not any(it.is_failure for it in template.problems),
            "summary": template.summary,
            "problems": template.problems,
            "warnings": list(warnings),
            "missing_parameters": list(missing_parameters),
            "steps": steps,
            "server_error": server_error,
        }
    )


def _check_on_server(
    template: "Template", values: dict[str, str], options: JobOptions
) -> tuple[list[StepExplanation], str | None]:
    """The steps, or why there are none."""
    try:
        client = _connect_at_once()
        answer = client.check(template, values, only=options.only, exclude=options.exclude)
    except SqiError as error:
        return [], str(error)
    return answer.steps, None


def _connect_at_once() -> "Client":
    """A large template may take the server a while, but a silent server must not hold us up."""
    from sqi.client import Client

    with Client(timeout_s=_SERVER_TIMEOUT_S) as probe:
        probe.server_version()
    return connect()
