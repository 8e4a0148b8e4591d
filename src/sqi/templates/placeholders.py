"""The part of `check_job` that runs in the confined child: a build with placeholder values."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sqi.errors import InputError
from sqi.model.plan import TemplateText
from sqi.templates.building import build_job
from sqi.templates.checking import CheckedJob
from sqi.templates.confinement import allow_time_for
from sqi.templates.decode import decode_job_template
from sqi.templates.environments import read_environments
from sqi.templates.frame_values import frames_without_default, with_openjd_frames
from sqi.templates.library_errors import translating_errors
from sqi.templates.parameter_values import (
    Declaration,
    declarations,
    effective_value,
    effective_values,
)
from sqi.templates.parts import Part, parse_template
from sqi.templates.portability import environment_warnings, job_warnings


def build_with_placeholders(
    text: str, source: str, values: Mapping[str, str], environments: Sequence[TemplateText]
) -> CheckedJob:
    root = parse_template(text, source)
    allow_time_for(root.node)
    files = read_environments(environments)
    with translating_errors(root, values):
        declared = declarations(root, decode_job_template(root), files)
        unset = frames_without_default(root)
        placeholders = {
            name: _common_placeholder(name, group)
            for name, group in declared.items()
            if name not in values and (name in unset or not any(one.has_default for one in group))
        }
        complete = {**with_openjd_frames(root, values), **placeholders}
        effective_values(root, declared, complete)
    try:
        job = build_job(text, source, complete, environments)
    except InputError as error:
        if not any(f"{name}={value!r}" in str(error) for name, value in placeholders.items()):
            raise
        job = None
    allow_time_for(root.node)  # it is read once more
    warnings = job_warnings(root, job, placeholders)
    for file in files:
        warnings += environment_warnings(file.root)
    return CheckedJob(placeholders, job, tuple(warnings))


def _common_placeholder(name: str, group: list[Declaration]) -> str:
    candidates = [_placeholder(one.part) for one in group]
    for one in group:
        if allowed := one.part.optional("allowedValues"):
            candidates += [item.text() for item in allowed.items()]
    for candidate in candidates:
        with suppress(InputError):
            effective_value(name, group, candidate)
            return candidate
    return candidates[0]


def _placeholder(definition: Part, kind: str = "") -> str:
    """A value within the definition's limits. `1` also passes for a path or a frame range."""
    kind = kind or definition.required("type").text().upper()
    least_length = definition.optional("minLength")
    length = max(1, int(least_length.text())) if least_length else 1
    if kind.startswith("LIST["):
        item_kind = kind.removeprefix("LIST[").removesuffix("]")
        item = _placeholder(definition.optional("item") or definition, item_kind)
        spelled = json.dumps(item) if item_kind in ("STRING", "PATH") else item
        return f"[{', '.join([spelled] * length)}]"
    if allowed := definition.optional("allowedValues"):
        return allowed.items()[0].text()
    if kind == "BOOL":
        return "false"
    least, most = definition.optional("minValue"), definition.optional("maxValue")
    if least and float(least.text()) > 1:
        return least.text()
    if most and float(most.text()) < 1:
        return most.text()
    return "1" * length
