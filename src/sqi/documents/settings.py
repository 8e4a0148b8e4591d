"""Settings in layers: defaults, then a file, then the environment, then flags.

A settings class is a msgspec Struct with a default for every field. A field that is itself a
Struct is a section. `Annotated[T, ReadWith(function)]` gives a field a reader of its own.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from sqi.documents import values
from sqi.documents.nodes import Node, Scalar
from sqi.documents.parsing import read_document

Settings = TypeVar("Settings", bound=msgspec.Struct)
Reader = Callable[[Node, str], object]

# These start like a server's settings, but are meant for the programs that connect to it.
_CLIENT_VARIABLES = ("SQI_SERVER_URL",)

_READERS: dict[object, Reader] = {
    str: values.as_text,
    int: values.as_integer,
    float: values.as_number,
    bool: values.as_boolean,
    Path: values.as_path,
    timedelta: values.as_duration,
    tuple[str, ...]: values.as_texts,
}


@dataclass(frozen=True)
class ReadWith:
    read: Reader  # takes the node and the setting's name


def load_settings(
    schema: type[Settings],
    *,
    file: Path | None,
    env_prefix: str,
    environ: Mapping[str, str],
    flags: Mapping[str, object],
    main_section: str = "",
) -> Settings:
    """Each layer replaces whole values. A None flag or an empty variable sets nothing.

    The settings of `main_section` go without its name in variables and flags.
    """
    types = dict(_setting_types(schema))
    layers = list(_file_nodes(schema, read_document(file), list(types))) if file else []
    short_names = {name.removeprefix(f"{main_section}."): name for name in types}
    variables = {
        env_prefix + short_name.replace(".", "_").upper(): name
        for short_name, name in short_names.items()
    }
    _warn_of_unknown(variables, env_prefix, environ)
    for variable, name in variables.items():
        if text := environ.get(variable, "").strip():
            layers.append((name, Scalar(variable, 0, text, quoted=True)))
    for flag, value in flags.items():
        if value is not None:
            node = Scalar("command line", 0, _flag_text(value), quoted=True)
            layers.append((short_names.get(flag, flag), node))
    # Overridden values are read too, so that an override cannot hide an error in the file.
    return _assemble(schema, {name: _read(types[name], node, name) for name, node in layers})


def _warn_of_unknown(known: Collection[str], prefix: str, environ: Mapping[str, str]) -> None:
    """Not an error: a shell may be shared with other versions, and with other programs."""
    unknown = [
        variable
        for variable, text in sorted(environ.items())
        if text
        and variable.upper().startswith(prefix)
        and variable not in known
        and variable not in _CLIENT_VARIABLES
    ]
    if not unknown:
        return
    import difflib
    import logging

    # The prefix would make every name look like every other.
    names = [variable.removeprefix(prefix) for variable in known]
    for variable in unknown:
        close = difflib.get_close_matches(variable.upper().removeprefix(prefix), names, n=1)
        fix = f"did you mean {prefix}{close[0]}?" if close else "correct its name, or unset it"
        logging.getLogger(__name__).warning("%s is not a setting and is ignored; %s", variable, fix)


def _fields(schema: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(schema)}


def _is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _setting_types(schema: type[msgspec.Struct], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, kind in _fields(schema).items():
        if _is_section(kind):
            yield from _setting_types(kind, f"{prefix}{key}.")
        else:
            yield prefix + key, kind


def _file_nodes(
    schema: type[msgspec.Struct], node: Node, all_names: list[str], prefix: str = ""
) -> Iterator[tuple[str, Node]]:
    fields = _fields(schema)
    what = prefix.removesuffix(".") or "settings"
    for key, key_node in values.as_mapping(node, what).keys.items():
        full_names = [name for name in all_names if f".{name}".endswith(f".{key}") and "." in name]
        if key not in fields and full_names:
            section, _, last = full_names[0].rpartition(".")
            raise key_node.error(
                f"{what}: unknown key {key!r} here; write '{last}:' indented under '{section}:'"
            )
    for key, child in values.as_mapping(node, what, fields).entries.items():
        if _is_section(fields[key]):
            yield from _file_nodes(fields[key], child, all_names, f"{prefix}{key}.")
        elif not values.is_blank(child):
            yield prefix + key, child


def _flag_text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def _read(kind: Any, node: Node, name: str) -> object:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (present,) = (argument for argument in arguments if argument is not NoneType)
        return _read(present, node, name)
    if origin is Literal:
        return values.as_choice(node, name, arguments)
    if origin is not Annotated:
        return _READERS[kind](node, name)
    if isinstance(arguments[1], ReadWith):
        return arguments[1].read(node, name)
    value = _read(arguments[0], node, name)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        wanted = str(error).removeprefix("Expected ").replace("`int`", "a whole number")
        wanted = wanted.replace("`float`", "a number").replace("`str`", "text")
        raise node.error(f"{name}: {value!r} is out of range; write {wanted}") from None


def _assemble(schema: type[Settings], chosen: dict[str, object], prefix: str = "") -> Settings:
    arguments: dict[str, object] = {}
    for key, kind in _fields(schema).items():
        if _is_section(kind):
            arguments[key] = _assemble(kind, chosen, f"{prefix}{key}.")
        elif prefix + key in chosen:
            arguments[key] = chosen[prefix + key]
    return schema(**arguments)
