"""Houdini's packages: JSON files, each with an optional `enable` condition."""

import json
import re
from collections.abc import Iterator
from functools import partial

from sqi.capabilities.plugins.declarations import Context, Declaration, split_name

_MAX_CONDITION_CHARS = 1000
_COMPARISON = re.compile(r"""(\$?\{?\w+\}?)\s*(==|!=|<=|>=|<|>)\s*(?:'([^']*)'|"([^"]*)")""")
_SYSTEMS = {"darwin": "macos"}


def read_package(context: Context, path: str) -> Iterator[Declaration]:
    if not path.lower().endswith(".json") or (text := context.read(path)) is None:
        return
    folder, file_name = context.host.paths.split(path)
    name, named_version = split_name(file_name[: -len(".json")])
    try:
        # As text, so that a version of 1.10 stays one.
        package = json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError) as error:
        yield Declaration(path, name, rejection=f"it is not valid JSON: {error}")
        return
    if not isinstance(package, dict):
        yield Declaration(path, name, rejection="it is not a JSON object")
    elif not _is_enabled(context, package.get("enable", True)):
        yield Declaration(path, name, rejection="its 'enable' does not hold for this install")
    else:
        versions = _texts([package.get("version"), package.get("package_version"), named_version])
        own = {"HOUDINI_PACKAGE_PATH": folder, "HOUDINI_VERSION": context.install.full_version}
        more = (context.expand(it, own) for it in _texts(package.get("package_path")))
        only_points = "package_path" in package and not package.keys() & {"path", "hpath", "env"}
        yield Declaration(
            path,
            "" if only_points else name,
            versions[0],
            text=text,
            more_folders=tuple(it for it in more if it and context.host.is_absolute(it)),
        )


def _texts(value: object) -> list[str]:
    return [it for it in (value if isinstance(value, list) else [value]) if isinstance(it, str)]


def _is_enabled(context: Context, enable: object) -> bool:
    if isinstance(enable, dict):
        # The first condition that holds gives the value.
        values = (value for condition, value in enable.items() if _holds(context, condition))
        return next(values, True) not in (False, "false")
    return _holds(context, enable) if isinstance(enable, str) else enable is not False


def _holds(context: Context, condition: str) -> bool:
    """Comparisons joined by `and`, `or` and brackets. What cannot be read holds."""
    if len(condition) > _MAX_CONDITION_CHARS:
        return True
    text = _COMPARISON.sub(partial(_compare, context), condition).lower()
    while (simpler := re.sub(r"\(([^()]*)\)", lambda it: _reduce(it[1]), text)) != text:
        text = simpler
    return _reduce(text) == " true "


def _reduce(text: str) -> str:
    choices = (re.split(r"\band\b", choice) for choice in re.split(r"\bor\b", text))
    return _word(any(all(it.strip() != "false" for it in terms) for terms in choices))


def _compare(context: Context, found: re.Match[str]) -> str:
    subject, comparison, wanted = found[1], found[2], found[3] or found[4] or ""
    if subject == "houdini_version":
        return _word(context.is_version(comparison, wanted))
    if subject == "houdini_os":
        value = _SYSTEMS.get(context.host.system, context.host.system)
    elif subject.startswith("$"):
        value = context.expand(subject) or ""
    else:
        return _word(True)
    return _word(comparison not in ("==", "!=") or (value == wanted) == (comparison == "=="))


def _word(holds: bool) -> str:
    return " true " if holds else " false "
