"""Environment templates, which a queue or a submission puts around a job."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqi.model.plan import TemplateText
from sqi.templates.confinement import allow_time_for
from sqi.templates.decode import decode_environment_template
from sqi.templates.library import spec
from sqi.templates.library_errors import translating_errors
from sqi.templates.parts import Part, parse_template


@dataclass(frozen=True)
class EnvironmentFile:
    root: Part
    template: spec.EnvironmentTemplate

    @property
    def part(self) -> Part:
        return self.root.required("environment")

    @property
    def extensions(self) -> tuple[str, ...]:
        return tuple(self.template.extensions or ())


def read_environments(texts: Iterable[TemplateText]) -> list[EnvironmentFile]:
    files = []
    for text in texts:
        root = parse_template(text.template, text.source)
        allow_time_for(root.node)
        with translating_errors(root, {}):
            files.append(EnvironmentFile(root, decode_environment_template(root)))
    return files


def check_one_wrapper(environments: Iterable[Part]) -> None:
    """`environments` are those of one session, which would otherwise fail on every worker."""
    wrappers = [
        environment
        for environment in environments
        if (script := environment.optional("script"))
        and script.required("actions").optional("onWrapTaskRun")
    ]
    if len(wrappers) > 1:
        first, second = wrappers[:2]
        raise second.error(
            f"only one environment may wrap actions, and {first.required('name').text()!r} "
            f"({first.anchor.place}) already does; leave one of them out"
        )
