"""The part of `prepare_job` that runs in the confined child, since its cost has no bound."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from cachetools import LRUCache
from openjd.expr import SerializedSymbolTable

from sqi.model.plan import Environment, Parameter, StepPlan, TemplateText
from sqi.model.task_space import parameter_text
from sqi.templates.confinement import allow_time_for
from sqi.templates.decode import decode_job_template
from sqi.templates.environments import (
    EnvironmentFile,
    check_one_wrapper,
    read_environments,
)
from sqi.templates.frame_dependencies import read_frame_links, refuse_outside_steps
from sqi.templates.frame_values import task_ranges, with_openjd_frames
from sqi.templates.library import model, spec
from sqi.templates.library_errors import translating_errors
from sqi.templates.log_patterns import LogPatterns
from sqi.templates.parameter_values import declarations, effective_values
from sqi.templates.parts import Part, parse_template
from sqi.templates.prepare import PreparedJob, PreparedStep
from sqi.templates.requirements import read_requirements
from sqi.templates.scope import Scope
from sqi.templates.tasks import MAX_TASKS_PER_JOB, TOO_MANY_TASKS, task_space
from sqi.templates.value_errors import error_in_use

MAX_STEP_PLAN_BYTES = 16 * 2**20
MAX_JOB_PLAN_BYTES = 64 * 2**20

# Most jobs are one of a few presets or products with other values. Only small ones are kept,
# so that they take little of the memory that the next template is allowed.
_decoded: LRUCache[tuple[str, str], tuple[Part, spec.JobTemplate]] = LRUCache(8)
_MOST_KEPT_VALUES = 2000
_LONGEST_KEPT_TEXT = 512 * 1024


def build_job(
    text: str,
    source: str,
    values: Mapping[str, str],
    environments: Sequence[TemplateText] = (),
    fail_on: Sequence[str] = (),
    retry_on: Sequence[str] = (),
) -> PreparedJob:
    patterns = LogPatterns.submitted(fail_on, retry_on)
    root, template = _decoded.get((text, source)) or (parse_template(text, source), None)
    value_count = allow_time_for(root.node)
    files = read_environments(environments)
    with translating_errors(root, values):
        if template is None:
            template = decode_job_template(root)
            if value_count <= _MOST_KEPT_VALUES and len(text) <= _LONGEST_KEPT_TEXT:
                _decoded[text, source] = root, template
        values = with_openjd_frames(root, values)
        parameters = effective_values(root, declarations(root, template, files), values)
        try:
            created = model.create_job_with_symbol_tables(
                job_template=template,
                job_parameter_values=parameters,
                environment_templates=[file.template for file in files],
            )
        except OverflowError as error:
            listed = root.required("steps")
            ranges = task_ranges(listed.items())
            raise error_in_use(listed, values, TOO_MANY_TASKS, ranges) from error
        job_parameters = {
            name: Parameter(parameter.type.value, _json_data(parameter.value))
            for name, parameter in parameters.items()
        }
        steps = _steps(root, files, created, job_parameters, patterns)
    return PreparedJob(
        name=steps[0].plan.job_name,
        template_format=_format_of(text),
        parameters={name: parameter_text(value) for name, value in job_parameters.items()},
        steps=steps,
    )


def _steps(
    root: Part,
    files: list[EnvironmentFile],
    created: model.JobWithSymbolTables,
    job_parameters: dict[str, Parameter],
    submitted_patterns: LogPatterns,
) -> tuple[PreparedStep, ...]:
    job = created.job
    extensions = tuple(extension.value for extension in job.extensions or ())
    texts = {name: parameter_text(value) for name, value in job_parameters.items()}
    job_symbols, job_patterns = created.job_symbol_table, submitted_patterns
    job_environments: tuple[Environment, ...] = ()
    for file in files:
        job_environments += _environments([file.template.environment], job_symbols, file.extensions)
        scope = Scope(job_symbols, file.extensions, texts)
        job_patterns = job_patterns.with_patterns_from([file.part], scope)
    job_environments += _environments(job.jobEnvironments, job_symbols, extensions)
    own_parts = root.items_of("jobEnvironments")
    job_patterns = job_patterns.with_patterns_from(own_parts, Scope(job_symbols, extensions, texts))
    job_parts = [file.part for file in files] + own_parts
    refuse_outside_steps(job_parts)
    spaces = [task_space(step.parameterSpace) for step in job.steps]
    positions = {step.name: position for position, step in enumerate(job.steps)}
    steps = []
    task_count = plan_bytes = 0
    for part, step, tasks in zip(root.required("steps").items(), job.steps, spaces, strict=True):
        task_count += tasks.count
        if task_count > MAX_TASKS_PER_JOB:
            space = part.optional("parameterSpace") or part
            raise error_in_use(space, texts, TOO_MANY_TASKS, task_ranges([part]))
        symbols = created.step_symbol_tables[step.name]
        scope = Scope(symbols, extensions, texts)
        step_parts = part.items_of("stepEnvironments")
        check_one_wrapper(job_parts + step_parts)
        patterns = job_patterns.with_patterns_from(step_parts, scope)
        plan = StepPlan(
            job_name=_json_data(job.name),
            step_name=_json_data(step.name),
            extensions=extensions,
            job_parameters=job_parameters,
            environments=job_environments
            + _environments(step.stepEnvironments, symbols, extensions),
            script=_json_data(model.model_to_object(model=step.script)),
            symbols=symbols.to_json_str(),
            fail_patterns=patterns.fail,
            retry_patterns=patterns.retry,
        )
        size_bytes = len(msgspec.json.encode((plan, tasks)))
        plan_bytes += size_bytes
        if size_bytes > MAX_STEP_PLAN_BYTES:
            raise part.error(_too_large("the step takes", MAX_STEP_PLAN_BYTES))
        if plan_bytes > MAX_JOB_PLAN_BYTES:
            raise part.error(_too_large("the steps up to here take", MAX_JOB_PLAN_BYTES))
        depends_on = tuple(positions[need.dependsOn] for need in step.dependencies or ())
        needed = {str(job.steps[order].name): (order, spaces[order]) for order in depends_on}
        steps.append(
            PreparedStep(
                name=plan.step_name,
                depends_on=depends_on,
                frame_links=read_frame_links(part, scope, tasks, needed),
                requirements=read_requirements(part, scope),
                tasks=tasks,
                plan=plan,
            )
        )
    return tuple(steps)


def _too_large(subject: str, limit_bytes: int) -> str:
    return (
        f"{subject} more than {limit_bytes // 2**20} MiB, as each step has a copy of the job's "
        "environments and parameters; move long text to shared storage, or split the job"
    )


def _environments(
    environments: list[spec.Environment] | None,
    symbols: SerializedSymbolTable,
    extensions: tuple[str, ...],
) -> tuple[Environment, ...]:
    return tuple(
        Environment(_json_data(model.model_to_object(model=one)), symbols.to_json_str(), extensions)
        for one in environments or ()
    )


def _json_data(value: object) -> Any:
    """The value as it will be once stored, without the library's string and number classes."""
    return msgspec.json.decode(json.dumps(value, default=float))


def _format_of(text: str) -> Literal["yaml", "json"]:
    try:
        json.loads(text.removeprefix("\ufeff"))
    except ValueError:
        return "yaml"
    return "json"
