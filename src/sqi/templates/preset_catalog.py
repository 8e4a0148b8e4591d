"""The job templates that ship with sqi-farm.

A preset's file writes `data: !include NAME.py` where an embedded file's text belongs, so that the
scripts in presets/scripts/ exist once, and are linted and type-checked like any other source.
"""

import difflib
import re
import textwrap
from importlib import resources

from sqi.errors import InputError

_PRESETS = resources.files("sqi.templates") / "presets"
_SUFFIX = ".yaml"
_INCLUDE = re.compile(r"^(?P<indent> +)data: !include (?P<script>\w+\.py)$", re.MULTILINE)


def preset_names() -> list[str]:
    files = (entry.name for entry in _PRESETS.iterdir())
    return sorted(name.removesuffix(_SUFFIX) for name in files if name.endswith(_SUFFIX))


def read_preset(name: str) -> str:
    """The preset as a complete OpenJD job template, in YAML."""
    names = preset_names()
    if name not in names:
        raise InputError(f"there is no preset named {name!r}. {_suggest(name, names)}")
    text = (_PRESETS / f"{name}{_SUFFIX}").read_text(encoding="utf-8")
    return _INCLUDE.sub(_embed_script, text)


def _embed_script(include: re.Match[str]) -> str:
    script = (_PRESETS / "scripts" / include["script"]).read_text(encoding="utf-8")
    indent = include["indent"]
    return f"{indent}data: |\n{textwrap.indent(script.rstrip(), indent + '  ')}"


def _suggest(name: str, names: list[str]) -> str:
    typed = name.strip().lower()
    likely = [known for known in names if typed and typed in known]
    likely = likely or difflib.get_close_matches(typed, names, n=1)
    if likely:
        return f"Did you mean {' or '.join(likely)}?"
    return f"The presets are {', '.join(names)}."
