"""Between the submitter's paths and those in a worker's copy."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from sqi.model.files.manifest import Manifest
from sqi.model.files.paths import Parts, parts_of
from sqi.model.paths import PathRule, form_of
from sqi.protocol.files import AttemptInputs


def rules_for_copy(
    root: Path, manifest: Manifest, inputs: AttemptInputs, location_rules: Iterable[PathRule]
) -> tuple[PathRule, ...]:
    """The longest source comes first, and wins."""
    into_copy = [
        _rule(it, str(root.joinpath(*parts_of(it)))) for it in (*inputs.roots, *manifest.roots)
    ]
    # What the job depends on is in the copy alone, even if the job itself would leave it be.
    upstream = into_copy[: len(inputs.roots)]
    kept = [it for it in manifest.kept if not any(rule.covers(it) for rule in upstream)]
    candidates = [
        _rule(str(root), str(root)),  # it may lie below a root, and must not be mapped again
        *upstream,
        *(_rule(it, on_location(it, inputs.locations) or it) for it in kept),
        *into_copy,
        *(it for it in location_rules if not any(rule.covers(it.source) for rule in into_copy)),
    ]
    rules: list[PathRule] = []
    for rule in candidates:
        if not any(rule.has_source_of(it) for it in rules):
            rules.append(rule)
    return tuple(sorted(rules, key=lambda it: -len(it.source)))


def on_location(path: str, locations: Iterable[PathRule]) -> str:
    """Where this worker has it. Empty if that is on none of its storage locations."""
    rule = next((it for it in locations if it.covers(path)), None)
    return str(PurePath(rule.destination, *rule.below(path))) if rule else ""


def place_in(root: Path, path: str) -> Parts | None:
    whole = PurePath(os.path.normpath(path))
    return whole.relative_to(root).parts if whole.is_relative_to(root) else None


def _rule(source: str, destination: str) -> PathRule:
    return PathRule(form_of(source) or "POSIX", source, destination)
