"""A session's path mapping rules: for PATH parameters, for expressions, and as a file."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath, PurePosixPath, PureWindowsPath

import msgspec
from openjd.expr import ExprProfile, HostContext, PathFormat, PathMappingRule

from sqi.model.paths import PathForm, PathRule

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


class PathMapping:
    def __init__(self, rules: Iterable[PathRule]) -> None:
        self.rules = sorted(rules, key=lambda it: -len(_path(it.source, it.source_form).parts))
        fields = [
            {
                "source_path_format": rule.source_form,
                "source_path": str(_path(rule.source, rule.source_form)),
                "destination_path": str(PurePath(rule.destination)),
            }
            for rule in self.rules
        ]
        self.file_content = msgspec.json.encode(
            {"version": "pathmapping-1.0", "path_mapping_rules": fields} if fields else {}
        )
        context = HostContext.with_rules(
            [
                PathMappingRule(
                    source_path_format=getattr(PathFormat, it["source_path_format"]),
                    source_path=it["source_path"],
                    destination_path=it["destination_path"],
                )
                for it in fields
            ]
        )
        self.profile = ExprProfile.current().with_host_context(context)

    def apply(self, path: str) -> str:
        """The path on this worker, with its separators."""
        for rule in self.rules:
            if rule.covers(path):
                below = rule.below(path)
                ends = ("/", "\\") if rule.source_form == "WINDOWS" else "/"
                return str(PurePath(rule.destination, *below)) + os.sep * path.endswith(ends)
        return path if os.sep == "/" or _URI.match(path) else path.replace("/", os.sep)


def _path(text: str, form: PathForm) -> PurePath:
    return PureWindowsPath(text) if form == "WINDOWS" else PurePosixPath(text)
