"""The job templates that ship with sqi-farm: the YAML files in the applications' folders.

A preset writes `data: !include PATH.py`, with a path from this folder, where an embedded file's
text belongs. So each script exists once, and is linted and type-checked like any other source.
"""

import difflib
import re
import textwrap
from pathlib import Path

from sqi.errors import InputError

_FOLDER = Path(__file__).parent
_INCLUDE = re.compile(r"^(?P<indent> +)data: !include (?P<script>[\w/]+\.py)$", re.MULTILINE)


def preset_names() -> list[str]:
    return sorted(_preset_files())


def read_preset(name: str) -> str:
    """The preset as a complete OpenJD job template, in YAML."""
    files = _preset_files()
    if name not in files:
        raise InputError(f"there is no preset named {name!r}. {_suggest(name, sorted(files))}")
    return _INCLUDE.sub(_embed_script, files[name].read_text(encoding="utf-8"))


def _preset_files() -> dict[str, Path]:
    return {file.stem: file for file in _FOLDER.glob("*/*.yaml")}


def _embed_script(include: re.Match[str]) -> str:
    script = (_FOLDER / include["script"]).read_text(encoding="utf-8")
    indent = include["indent"]
    return f"{indent}data: |\n{textwrap.indent(script.rstrip(), indent + '  ')}"


def _suggest(name: str, names: list[str]) -> str:
    typed = name.strip().lower()
    likely = [known for known in names if typed and typed in known]
    likely = likely or difflib.get_close_matches(typed, names, n=1)
    if likely:
        return f"Did you mean {' or '.join(likely)}?"
    return f"The presets are {', '.join(names)}."
