"""Finds what this farm accepts but plain openjd-model, and so other OpenJD systems, refuse."""

import json
import ntpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from openjd.expr import SerializedSymbolTable

from sqi.errors import InputError
from sqi.model.matching.requirements import (
    CPU_ARCH,
    OS_FAMILY,
    POOL_PREFIX,
    PORTABLE_POOL_PREFIX,
    PORTABLE_TAG_PREFIX,
    TAG_PREFIX,
)
from sqi.templates.library import EXTENSIONS, model, spec
from sqi.templates.library_errors import translating_errors
from sqi.templates.parts import Part
from sqi.templates.prepare import PreparedJob
from sqi.templates.scope import Scope

_PORTABLE_PREFIXES = {TAG_PREFIX: PORTABLE_TAG_PREFIX, POOL_PREFIX: PORTABLE_POOL_PREFIX}
_PORTABLE_VALUES = {
    OS_FAMILY: {"darwin": "macos"},
    CPU_ARCH: {"amd64": "x86_64", "aarch64": "arm64"},
}
_ANY_ATTRIBUTE = "attr.custom.any"
_ABSOLUTE_PATH = re.compile(r"[A-Za-z]:|[\\/]")
_REFUSE = "other OpenJD systems refuse"


def job_warnings(root: Part, job: PreparedJob | None, placeholders: Mapping[str, str]) -> list[str]:
    warnings: list[str] = []
    for position, step in enumerate(root.required("steps").items()):
        scope = None
        if job:
            plan = job.steps[position].plan
            scope = Scope(SerializedSymbolTable.from_json_str(plan.symbols), plan.extensions, {})
        if block := step.optional("hostRequirements"):
            warnings += _Requirements(scope, placeholders).warnings(block)
    return [*_path_warnings(root), *(warnings or _library_warnings(root, is_job=True))]


def environment_warnings(root: Part) -> list[str]:
    return [*_path_warnings(root), *_library_warnings(root, is_job=False)]


def _path_warnings(root: Part) -> Iterator[str]:
    """Judged for both kinds of system, since the library goes by the one that submits."""
    for definition in root.items_of("parameterDefinitions"):
        default = definition.optional("default")
        if default is None or definition.required("type").text().upper() != "PATH":
            continue
        path = default.text()
        if _ABSOLUTE_PATH.match(path) or ntpath.normpath(path).split("\\")[0] == "..":
            yield str(
                default.error(
                    f"{_REFUSE} a PATH default that is absolute or leaves the template's folder; "
                    "write a relative path inside it, or give the value when you submit"
                )
            )


class _Requirements:
    def __init__(self, scope: Scope | None, placeholders: Mapping[str, str]) -> None:
        self._scope, self._placeholders = scope, placeholders

    def warnings(self, block: Part) -> Iterator[str]:
        for kind in ("attributes", "amounts"):
            for entry in block.items_of(kind):
                part = entry.required("name")
                name = self._resolved(part)
                if name is None:
                    continue
                if not _is_legal_name(kind, name):
                    yield str(part.error(f"{_REFUSE} the name {name}; {_name_fix(kind, name)}"))
                    name = _ANY_ATTRIBUTE
                for item in entry.items_of("anyOf") + entry.items_of("allOf"):
                    if fault := self._value_fault(name, item):
                        yield str(item.error(fault))

    def _value_fault(self, name: str, item: Part) -> str:
        value = self._resolved(item)
        if value is None:
            return ""
        if not _is_legal("attributes", {"name": name, "anyOf": [value]}):
            portable = _PORTABLE_VALUES.get(name.lower(), {}).get(value.lower())
            fix = f"write {portable}" if portable else "it has no portable spelling"
            return f"{_REFUSE} the value {value!r}; {fix}"
        if item.is_unquoted and "{{" not in item.text() and not _reads_as_text(value):
            return f'{_REFUSE} {value} without quotes; write "{value}"'
        return ""

    def _resolved(self, part: Part) -> str | None:
        """None when it depends on a value that has not been given."""
        text = part.text()
        if "{{" not in text:
            return text
        if self._scope is None or any(f"Param.{name}" in text for name in self._placeholders):
            return None
        return self._scope.resolve(part)


def _name_fix(kind: str, name: str) -> str:
    for ours, portable in _PORTABLE_PREFIXES.items():
        spelling = portable + name[len(ours) :]
        if name.lower().startswith(ours) and _is_legal_name(kind, spelling):
            return f"write {spelling}"
    return "it has no portable spelling"


def _is_legal_name(kind: str, name: str) -> bool:
    if kind == "amounts":
        return _is_legal(kind, {"name": name, "min": 1})
    value = "x86_64" if name.lower() == CPU_ARCH else "linux"
    return _is_legal(kind, {"name": name, "anyOf": [value]})


def _is_legal(kind: str, entry: dict[str, Any]) -> bool:
    try:
        for stage in (spec.HostRequirementsTemplate, spec.HostRequirements):
            model.parse_model(model=stage, obj={kind: [entry]})
    except ValueError:
        return False
    return True


def _reads_as_text(word: str) -> bool:
    return isinstance(_read_plainly(f"value: {word}")["value"], str)


def _read_plainly(text: str) -> dict[str, Any]:
    """As the library reads YAML, in which `yes`, `on` and `1:10` are not text."""
    return model.document_string_to_object(document=text, document_type=model.DocumentType.YAML)


def _library_warnings(root: Part, *, is_job: bool) -> list[str]:
    """Any other errors that the library gives when it reads the file without our help."""
    decode = model.decode_job_template if is_job else model.decode_environment_template
    text = "\n".join(root.lines)
    try:
        with translating_errors(root, {}):
            is_json = Path(root.node.source).suffix.lower() == ".json"
            document = json.loads(text) if is_json else _read_plainly(text)
            decode(template=document, supported_extensions=list(EXTENSIONS))
    except InputError as error:
        return [f"{line} ({_REFUSE} this)" for line in str(error).splitlines()]
    return []
