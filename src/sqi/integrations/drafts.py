"""A preset that is being fitted to one scene. The result is still a plain OpenJD template."""

from typing import Any

from sqi.documents import parse_document
from sqi.formatting import one_line
from sqi.integrations.presets import read_preset
from sqi.model.matching.origins import ORIGINS_VARIABLE, origin_line

_LONGEST_JOB_NAME = 128  # OpenJD's


class JobDraft:
    """Requirements go to the preset's first step."""

    def __init__(self, preset: str) -> None:
        self._document = _load(preset)
        self._step = self._document["steps"][0]
        self._origins: list[str] = []

    def name_after(self, title: str) -> dict[str, str]:
        """The parameter value that names the job. In the template itself, braces would be code."""
        self._document["name"] = "{{Param.JobName}}"
        self._document["parameterDefinitions"].append(
            {
                "name": "JobName",
                "type": "STRING",
                "description": "The job's name.",
                "userInterface": {"control": "HIDDEN"},
            }
        )
        name = one_line(title).strip()
        return {"JobName": name.encode()[:_LONGEST_JOB_NAME].decode(errors="ignore") or "Render"}

    def require_tag(self, tag: str, origin: str) -> None:
        name = f"attr.tag.{tag}"
        self._requirements("attributes").append({"name": name, "anyOf": ["true"]})
        self.note_origin(name, "", origin)

    def require_amount(self, name: str, minimum: int, origin: str) -> None:
        self._requirements("amounts").append({"name": name, "min": minimum})
        self.note_origin(name, "", origin)

    def note_origin(self, name: str, value: str, origin: str) -> None:
        self._origins.append(origin_line(name, value, origin))

    def append_preset(self, preset: str) -> None:
        """Its steps wait for the first one. A parameter that both have stays as ours."""
        ours, theirs = self._document, _load(preset)
        defined = {it["name"] for it in ours["parameterDefinitions"]}
        ours["parameterDefinitions"] += [
            it for it in theirs["parameterDefinitions"] if it["name"] not in defined
        ]
        ours["extensions"] = [*dict.fromkeys(ours["extensions"] + theirs.get("extensions", []))]
        for step in theirs["steps"]:
            step.setdefault("dependencies", []).append({"dependsOn": self._step["name"]})
            ours["steps"].append(step)

    def text(self) -> str:
        step = dict(self._step)
        if self._origins:
            origins = {"name": "Scene", "variables": {ORIGINS_VARIABLE: "\n".join(self._origins)}}
            step["stepEnvironments"] = [*step.get("stepEnvironments", []), origins]
        document = {**self._document, "steps": [step, *self._document["steps"][1:]]}
        return _as_yaml(document)

    def _requirements(self, kind: str) -> list[Any]:
        entries: list[Any] = self._step.setdefault("hostRequirements", {}).setdefault(kind, [])
        return entries


def _load(preset: str) -> dict[str, Any]:
    document: dict[str, Any] = parse_document(read_preset(preset), f"preset {preset}").plain()
    return document


def _as_yaml(document: dict[str, Any]) -> str:
    import yaml  # only here, since every submission imports this module and few need it

    class Dumper(yaml.SafeDumper):
        """Keeps scripts readable, for those who open the job's template."""

    Dumper.add_representer(
        str,
        lambda dumper, text: dumper.represent_scalar(
            "tag:yaml.org,2002:str", text, style="|" if "\n" in text else None
        ),
    )
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)
