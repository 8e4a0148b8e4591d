"""Files of parameter values, and job bundles: folders that hold one beside a template."""

from dataclasses import dataclass
from pathlib import Path

from sqi.documents import Mapping, read_document
from sqi.documents.values import as_mapping, is_blank
from sqi.errors import InputError
from sqi.templates.parameters import OptionalValue, definitions, value_text
from sqi.templates.parts import Part

_BUNDLE_KEY = "parameterValues"
_STATUS_SETTING = "deadline:targetTaskRunStatus"
_VALUES_STEM = "parameter_values"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class ValueFile:
    values: dict[str, str]
    folder: Path  # where its relative paths start
    notes: tuple[str, ...]  # about what was skipped
    is_paused: bool  # whether its job is submitted paused


def read_value_file(path: Path) -> ValueFile:
    """Either `Name: value` lines, or a bundle's `parameterValues: [{name, value}]`."""
    document = read_document(path)
    entries = as_mapping(document, "parameter values").entries
    root = Part(document, document)
    if _BUNDLE_KEY in entries:
        root.allow_only((_BUNDLE_KEY,))
        named = _listed_values(root.optional(_BUNDLE_KEY))
    else:
        named = {name: part for name in entries if (part := root.child(name))}
    values: dict[str, str] = {}
    notes, is_paused = [], False
    declared = _bundle_parameters(path) if _BUNDLE_KEY in entries else None
    for name, part in named.items():
        if name == _STATUS_SETTING:
            status = part.text().strip().upper()
            if status not in ("READY", "SUSPENDED"):
                raise part.error(f"{name} is {part.text()!r}; write READY or SUSPENDED")
            if is_paused := status == "SUSPENDED":
                notes.append(f"{part.anchor.place}: the job starts paused; `sqi resume` it.")
        elif ":" in name:  # no OpenJD parameter can be named so
            notes.append(f"{part.anchor.place}: skipped {name}, a setting of another system.")
        elif declared is not None and name not in declared:
            # Other systems' submitters save their queue's parameters beside the job's.
            values[name] = OptionalValue("" if is_blank(part.node) else value_text(part))
            notes.append(
                f"{part.anchor.place}: the bundle's template has no parameter {name}, so it is "
                "skipped unless an environment of the job or its queue has it."
            )
        elif is_blank(part.node):
            raise part.error(f'{name} has no value; give one, write "" for empty, or remove it')
        elif isinstance(part.node, Mapping):
            raise part.error("this is not a value; write 'Name: value' lines with no indentation")
        else:
            values[name] = value_text(part)
    return ValueFile(values, path.absolute().parent, tuple(notes), is_paused)


def bundle_files(folder: Path) -> tuple[Path, Path | None]:
    """A bundle's template, and its values if it has any."""
    template = only_file(folder, "template")
    if template is None:
        raise InputError(
            f"{folder}: this folder has no template.yaml or template.json, so it is not a job "
            "bundle; name the template's file"
        )
    return template, only_file(folder, _VALUES_STEM)


def _bundle_parameters(path: Path) -> set[str] | None:
    """The names in the template beside a bundle's values. None if the file is in no bundle."""
    template = only_file(path.parent, "template") if path.stem == _VALUES_STEM else None
    if template is None:
        return None
    document = read_document(template)
    as_mapping(document, "a job template")
    return {one.required("name").text() for one in definitions(Part(document, document))}


def _listed_values(listed: Part | None) -> dict[str, Part]:
    named: dict[str, Part] = {}
    for entry in listed.items() if listed else ():
        entry.allow_only(("name", "value"))
        name = entry.required("name").text().strip()
        if name in named:
            raise entry.error(f"{name} is also given on line {named[name].anchor.line}; keep one")
        named[name] = entry.child("value") or entry.required("value")
    return named


def only_file(folder: Path, stem: str) -> Path | None:
    found = [path for suffix in _SUFFIXES if (path := folder / f"{stem}{suffix}").exists()]
    if len(found) > 1:
        raise InputError(f"{folder}: it has both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None
