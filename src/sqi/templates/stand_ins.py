"""The work behind `check_job`. Its cost has no bound, so run it confined."""

import json
from collections.abc import Mapping

from sqi.errors import InputError
from sqi.templates.building import build_job
from sqi.templates.checking import CheckedJob
from sqi.templates.confinement import allow_time_for
from sqi.templates.decode import decode_job_template
from sqi.templates.parameters import definitions
from sqi.templates.parts import Part, parse_template
from sqi.templates.problems import explained
from sqi.templates.values import effective_values


def build_with_stand_ins(text: str, source: str, values: Mapping[str, str]) -> CheckedJob:
    root = parse_template(text, source)
    allow_time_for(root.node)
    with explained(root, values):
        template = decode_job_template(root)
        stand_ins = {
            name: _stand_in(definition)
            for definition in definitions(root)
            if (name := definition.required("name").text()) not in values
            and definition.optional("default") is None
        }
        complete = {**values, **stand_ins}
        effective_values(root, template, complete)
    try:
        return CheckedJob(stand_ins, build_job(text, source, complete))
    except InputError as error:
        if any(f"{name}={value!r}" in str(error) for name, value in stand_ins.items()):
            return CheckedJob(stand_ins, None)
        raise


def _stand_in(definition: Part, kind: str = "") -> str:
    """A value within the definition's limits. `1` also passes for a path or a frame range."""
    kind = kind or definition.required("type").text().upper()
    least_length = definition.optional("minLength")
    length = max(1, int(least_length.text())) if least_length else 1
    if kind.startswith("LIST["):
        item_kind = kind.removeprefix("LIST[").removesuffix("]")
        item = _stand_in(definition.optional("item") or definition, item_kind)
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
