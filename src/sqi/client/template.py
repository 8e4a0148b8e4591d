"""A job template to submit. The template modules are slow to import, so they load on demand."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sqi.protocol import api

if TYPE_CHECKING:
    from sqi.integrations.scenes import Problem, SceneReport
    from sqi.templates.value_files import ValueFile


@dataclass(frozen=True)
class Template:
    """The text of an OpenJD job template, in YAML or JSON, and what is submitted with it."""

    text: str = field(repr=False)
    source: str = "template"  # what error messages call it
    folder: Path = field(default_factory=Path)  # where its relative PATH defaults start
    environments: "tuple[Template, ...]" = ()  # entered in this order, before the job's own
    value_files: "tuple[ValueFile, ...]" = field(default=(), repr=False)  # the last one wins
    values: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # a scene's; files win
    problems: "tuple[Problem, ...]" = ()  # those of a scene
    summary: tuple[str, ...] = field(default=(), repr=False)  # what a scene says, line by line
    bundle: Path | None = field(default=None, repr=False)  # its folder, if it is one
    report: "SceneReport | None" = field(default=None, repr=False)  # if this machine has read it

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """A template file, or the folder of a job bundle."""
        from sqi.documents import read_text
        from sqi.templates.value_files import bundle_files

        values = bundle = None
        if os.path.isdir(path):
            bundle = Path(path).absolute()
            path, values = bundle_files(Path(path))
        template = cls(read_text(Path(path)), os.fspath(path), Path(path).absolute().parent)
        return replace(template, bundle=bundle).with_parameter_files([values] if values else [])

    @classmethod
    def from_preset(cls, name: str) -> Self:
        from sqi.integrations.presets import read_preset

        return cls(read_preset(name), f"preset {name}")

    def with_environments(self, paths: Iterable[str | os.PathLike[str]]) -> Self:
        """A copy that also has the environment templates in these files."""
        added = map(Template.from_file, paths)
        return replace(self, environments=(*self.environments, *added))

    def with_parameter_files(self, paths: Iterable[str | os.PathLike[str]]) -> Self:
        """A copy that also has the values in these YAML or JSON files."""
        from sqi.templates.value_files import read_value_file

        added = (read_value_file(Path(path)) for path in paths)
        return replace(self, value_files=(*self.value_files, *added))

    def submission_body(
        self, parameters: Mapping[str, str | int | float | Path]
    ) -> api.SubmissionBody:
        """What a server is sent. `parameters` override the values from files."""
        values = self.values_to_send(parameters)
        return api.SubmissionBody(
            template=self.text,
            source=self.source,
            parameters=values,
            queue_parameters={
                name: str(value)
                for file in self.value_files
                for name, value in file.values.items()
                if name not in values
            },
            environments=[
                api.TemplateFile(template=one.text, source=one.source) for one in self.environments
            ],
        )

    def values_to_send(self, parameters: Mapping[str, str | int | float | Path]) -> dict[str, str]:
        """Parameter values as text, with paths made absolute, since workers start elsewhere."""
        from sqi.templates.parameters import absolute_path_values, describe_template

        arguments = {name: str(value) for name, value in parameters.items()}
        return absolute_path_values(
            [
                (describe_template(one.text, one.source), one.folder.absolute())
                for one in (*self.environments, self)
            ],
            [
                (dict(self.values), Path.cwd()),
                *((file.values, file.folder) for file in self.value_files),
                (arguments, Path.cwd()),
            ],
        )
