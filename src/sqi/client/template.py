"""A job template on its way to a server. The OpenJD library is slow to import, so it waits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sqi.protocol import api


@dataclass(frozen=True)
class Template:
    """The text of an OpenJD job template, in YAML or JSON."""

    text: str = field(repr=False)
    source: str = "template"  # what error messages call it
    folder: Path = field(default_factory=Path)  # where its relative PATH defaults start

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        from sqi.documents import read_text

        return cls(read_text(Path(path)), os.fspath(path), Path(path).absolute().parent)

    @classmethod
    def from_preset(cls, name: str) -> Self:
        from sqi.templates.preset_catalog import read_preset

        return cls(read_preset(name), f"preset {name}")

    def submission_body(
        self, parameters: Mapping[str, str | int | float | Path]
    ) -> api.SubmissionBody:
        """What a server is sent. Paths are made absolute, since workers start elsewhere."""
        values = self.values_to_send(parameters)
        return api.SubmissionBody(template=self.text, source=self.source, parameters=values)

    def values_to_send(self, parameters: Mapping[str, str | int | float | Path]) -> dict[str, str]:
        """Parameter values as text, with paths made absolute, since workers start elsewhere."""
        from sqi.templates.parameters import absolute_path_values

        return absolute_path_values(
            self.text,
            {name: str(value) for name, value in parameters.items()},
            source=self.source,
            template_dir=self.folder.absolute(),
            current_dir=Path.cwd(),
        )
