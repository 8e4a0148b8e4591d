"""Hands a template to the library, working around what it misreads or reports without a line."""

import re
from typing import Any

from sqi.documents import Mapping, Sequence
from sqi.documents.values import suggest
from sqi.templates.library import EXTENSIONS, model, spec
from sqi.templates.parts import ENVIRONMENT_VERSION, JOB_VERSION, Part

MAX_STEPS = 2000
MAX_DEPENDENCIES = 20_000  # of all steps together


def decode_job_template(root: Part) -> spec.JobTemplate:
    """The template without its host requirements. Call it under `translating_errors`."""
    _check_version(root, JOB_VERSION, "a job template")
    _check_counts(root)
    document = root.node.plain()
    for key, adjust in (("steps", _adjust_step), ("parameterDefinitions", _adjust_definition)):
        for index, part in _mappings(root, key).items():
            adjust(part, document[key][index])
    _check_dependencies(root)
    template = model.decode_job_template(template=document, supported_extensions=EXTENSIONS)
    return template.model_copy(update={"steps": list(map(_expand_shorthand, template.steps))})


def decode_environment_template(root: Part) -> spec.EnvironmentTemplate:
    """Call it under `translating_errors`."""
    _check_version(root, ENVIRONMENT_VERSION, "an environment template")
    document = root.node.plain()
    for index, part in _mappings(root, "parameterDefinitions").items():
        _adjust_definition(part, document["parameterDefinitions"][index])
    return model.decode_environment_template(template=document, supported_extensions=EXTENSIONS)


def _check_version(root: Part, wanted: str, kind: str) -> None:
    version = root.child("specificationVersion")
    found = version and version.text()
    if found != wanted:
        fix = {
            ENVIRONMENT_VERSION: "it is an environment, so add it to a job with --environment",
            JOB_VERSION: "it is a job, so submit it as the template",
        }.get(found or "", f"write 'specificationVersion: {wanted}'")
        raise (version or root).error(f"this is not {kind}; {fix}")


def _mappings(parent: Part, key: str) -> dict[int, Part]:
    """The well-shaped items of a list, by position. The library reports the rest."""
    listed = parent.child(key)
    if listed is None or not isinstance(listed.node, Sequence):
        return {}
    return {at: item for at, item in enumerate(listed.items()) if isinstance(item.node, Mapping)}


def _check_counts(root: Part) -> None:
    steps = _mappings(root, "steps").values()
    if len(steps) > MAX_STEPS:
        raise root.required("steps").error(
            f"the job has {len(steps):,} steps, and the limit is {MAX_STEPS:,}; "
            "make similar steps the tasks of one, or split the job"
        )
    count = sum(len(_mappings(step, "dependencies")) for step in steps)
    if count > MAX_DEPENDENCIES:
        raise root.required("steps").error(
            f"the job has {count:,} dependencies, and the limit is {MAX_DEPENDENCIES:,}; "
            "leave out those that follow from others"
        )


def _names(parent: Part, key: str) -> list[str]:
    return [item.required("name").text() for item in _mappings(parent, key).values()]


def _adjust_step(part: Part, step: dict[str, Any]) -> None:
    # The library would report a misspelt `script` as a missing one.
    part.allow_only(tuple(spec.StepTemplate.model_fields))
    step.pop("hostRequirements", None)
    space = part.child("parameterSpace")
    combination = space and space.optional("combination")
    if space and combination and (names := _names(space, "taskParameterDefinitions")):
        for name in re.findall(r"\w+", combination.text()):
            if name not in names:
                raise combination.error(f"no task parameter is {name!r}; {suggest(name, names)}")


def _adjust_definition(part: Part, definition: dict[str, Any]) -> None:
    default = part.optional("default")
    if default is None:
        definition.pop("default", None)
    elif str(definition.get("type")).upper() == "FLOAT" and type(definition["default"]) is float:
        # It may be a version, which must stay 22.10 and not become 22.1.
        definition["default"] = default.text()


def _check_dependencies(root: Part) -> None:
    names = dict.fromkeys(_names(root, "steps"))
    for step in _mappings(root, "steps").values():
        for dependency in _mappings(step, "dependencies").values():
            target = dependency.optional("dependsOn")
            if target and (name := target.text()) not in names:
                raise target.error(f"no step is named {name!r}; {suggest(name, names)}")


def _expand_shorthand(step: spec.StepTemplate) -> spec.StepTemplate:
    """The library names the script of `bash:` after its step, which fails for `3D pass`."""
    if step.script:
        return step
    expanded = step.model_copy(update={"name": "script"}).resolve_syntax_sugar()
    return expanded.model_copy(update={"name": step.name})
