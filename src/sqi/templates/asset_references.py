"""The files that a job bundle names besides its parameters."""

from pathlib import Path
from typing import NamedTuple

from sqi.documents import read_document
from sqi.documents.values import as_mapping, is_blank
from sqi.model.output_paths import unquoted
from sqi.templates.parameters import absolute_path
from sqi.templates.parts import Part
from sqi.templates.value_files import only_file


class AssetReference(NamedTuple):
    path: str
    place: str  # the file and line that name it
    data_flow: str  # as a PATH parameter's
    is_folder: bool


def read_asset_references(bundle: Path) -> list[AssetReference]:
    """Relative paths start in the bundle."""
    file = only_file(bundle, "asset_references")
    if file is None or is_blank(document := read_document(file)):
        return []
    as_mapping(document, "asset references")
    root = _only(Part(document, document), "assetReferences")
    listed = _only(
        root and root.optional("assetReferences"), "inputs", "outputs", "referencedPaths"
    )
    inputs = _only(listed and listed.optional("inputs"), "filenames", "directories")
    outputs = _only(listed and listed.optional("outputs"), "directories")
    return [
        AssetReference(
            absolute_path(key, path, bundle.absolute()), it.anchor.place, flow, is_folder
        )
        for part, key, flow, is_folder in (
            (inputs, "filenames", "IN", False),
            (inputs, "directories", "IN", True),
            (outputs, "directories", "OUT", True),
            (listed, "referencedPaths", "NONE", True),
        )
        for it in (part.items_of(key) if part else ())
        if (path := unquoted(it.text()))
    ]


def _only(part: Part | None, *keys: str) -> Part | None:
    if part:
        part.allow_only(keys)
    return part
