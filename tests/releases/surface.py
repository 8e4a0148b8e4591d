"""Describing what programs can use of the sqi-farm that this interpreter has installed.

The recorder runs this under a release's interpreter, and the tests under their own.
"""

import dataclasses
import enum
import hashlib
import importlib.metadata
import inspect
import json
import socket
import sys
import typing
from pathlib import Path
from unittest import mock

import click
import msgspec

import sqi.client
from sqi.protocol import link
from sqi.server.config import ServerConfig
from sqi.worker.config import WorkerConfig
from tests.releases.losses import outline_input, required


def describe_installation():
    scripts = importlib.metadata.distribution("sqi-farm").entry_points
    migrations = (Path(sqi.__file__).parent / "store/migrations/versions").glob("[0-9]*.py")
    return {
        "commands": {it.name: describe_command(_command_of(it.load())) for it in scripts},
        "settings": describe_settings(ServerConfig, "server ") | describe_settings(WorkerConfig),
        "client": describe_client(),
        "migrations": {
            it.name: hashlib.sha256(it.read_text().encode()).hexdigest()
            for it in sorted(migrations)
        },
        "link": {
            "protocol": link.PROTOCOL_VERSION,
            "from worker": _schema_of(list[link.WorkerMessage]),
            "from server": _schema_of(list[link.ServerMessage]),
        },
    }


def _schema_of(kind):
    """As a recording has it, with lists in place of tuples."""
    return msgspec.json.decode(msgspec.json.encode(msgspec.json.schema(kind)))


def _plain(value):
    """As JSON, with nothing of this machine in it."""
    if value == socket.gethostname():
        return "the host name"
    text = json.dumps(value, default=str).replace(str(Path.home()), "~")
    return json.loads(text)


def _command_of(main):
    with (
        mock.patch.object(click.Command, "main", autospec=True) as run,
        mock.patch.multiple(sys, stdout=None, stderr=None),  # `main` would reconfigure them
    ):
        main()
    return run.call_args.args[0]


def describe_command(command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    parameters = command.get_params(context)
    arguments = [it for it in parameters if isinstance(it, click.Argument)]
    found = {}
    for it in parameters:
        is_argument = it in arguments
        names = [f"argument {arguments.index(it) + 1}"] if is_argument else it.opts
        found |= dict.fromkeys([*names, *it.secondary_opts], _describe_flag(it))
    if isinstance(command, click.Group):
        if command.invoke_without_command:
            found["use without a subcommand"] = {}
        for name in command.list_commands(context):
            found[name] = describe_command(command.get_command(context, name), context)
    return found


def _describe_flag(parameter):
    info = parameter.to_info_dict()
    facts = {
        "default": info["default"],
        "takes": "no value" if info.get("is_flag") else "a value",
        "use without its value": getattr(parameter, "_flag_needs_value", None),
        "repetition": info["multiple"] or info["nargs"] == -1,
        "variable": info["envvar"],
        "limit required": info["required"],
        "limit choices": info["type"].get("choices"),
        "limit minimum": info["type"].get("min"),
        "limit maximum": info["type"].get("max"),
    }
    return {key: _plain(it) for key, it in facts.items() if it is not None and it is not False}


def describe_settings(section, prefix=""):
    found = {}
    for field in msgspec.structs.fields(section):
        default = getattr(section(), field.name)
        if isinstance(default, msgspec.Struct):
            found |= describe_settings(field.type, f"{prefix}{field.name}.")
            continue
        # Lists and mappings have readers of their own, so their types do not say what is accepted.
        is_simple = not isinstance(default, tuple | dict)
        schema = msgspec.json.schema(field.type, schema_hook=_as_text) if is_simple else {}
        accepted = outline_input(schema, schema.get("$defs"))
        found[prefix + field.name] = accepted | {"default": _plain(default)}
    return found


def _as_text(_kind):
    return {"type": "string"}


def describe_client():
    sqi.client.Template("").with_parameter_files([])  # imports a class that its fields name
    exported = {getattr(sqi.client, name): name for name in sqi.client.__all__}
    found = {name: describe_export(it, exported) for it, name in exported.items()}
    with sqi.client.Client("http://127.0.0.1:1", "unused") as client:  # it connects to nothing
        for name, value in vars(client).items():
            if not name.startswith("_"):
                attributes = {key: {} for key in vars(value) if not key.startswith("_")}
                found["Client"][name] = _describe_members(type(value), exported) | attributes
    return found


def describe_export(thing, exported):
    if not inspect.isclass(thing):
        return _describe_function(thing, exported) if callable(thing) else {}
    found = _describe_members(thing, exported)
    for base in thing.__mro__[1:-1]:
        if base in exported or base.__module__ == "builtins":
            found[f"base {base.__name__}"] = {}
    if inspect.isfunction(thing.__init__) and not issubclass(thing, enum.Enum):
        found["constructor"] = _describe_parameters(thing)
    return found


def _describe_members(kind, exported, within=()):
    within = (*within, kind)
    found = {"hashing": {}} if kind.__hash__ else {}
    for name in dir(kind):
        is_ours = any(name in vars(it) for it in kind.__mro__ if _is_ours(it))
        if not is_ours or (name.startswith("_") and name not in ("__enter__", "__exit__")):
            continue
        member = getattr(kind, name)
        if isinstance(member, property):
            found[name] = _describe_type(_hints(member.fget).get("return"), exported, within)
        elif inspect.isroutine(member):
            found[name] = _describe_function(member, exported, within)
        else:
            found[name] = {}
    if issubclass(kind, enum.Enum):
        found |= {name: it.value for name, it in kind.__members__.items()}
    if dataclasses.is_dataclass(kind):
        found["dataclass"] = {} if kind.__dataclass_params__.frozen else {"assignment": {}}
        hints = _hints(kind)
        for field in dataclasses.fields(kind):
            found[field.name] = _describe_type(hints[field.name], exported, within)
    return found


def _describe_function(function, exported, within=()):
    result = _describe_type(_hints(function).get("return"), exported, within)
    return _describe_parameters(function) | {"result": result}


def _describe_parameters(function):
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {it.name: it.default_factory for it in fields if callable(it.default_factory)}
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    found = {}
    for position, it in enumerate(parameters):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            found[f"{it.kind.description} parameters"] = {}
            continue
        entry = found[f"parameter {it.name}"] = required(it.default is it.empty)
        if it.kind is not it.KEYWORD_ONLY:
            entry["position"] = position
        if it.kind is not it.POSITIONAL_ONLY:
            entry["keyword"] = True
        if it.default is not it.empty:
            entry["default"] = _plain(factories[it.name]() if it.name in factories else it.default)
    return found


def _describe_type(hint, exported, within):
    """A class that is not exported may be renamed, so its members stand in for its name."""
    found = {}
    kind = typing.get_origin(hint) or hint
    if inspect.isclass(kind) and _is_ours(kind) and kind not in exported:
        found |= {} if kind in within else _describe_members(kind, exported, within)
    elif inspect.isclass(kind) and kind.__module__ != "types" and kind is not type(None):
        found[f"type {kind.__name__}"] = {}
    for argument in typing.get_args(hint):
        found |= _describe_type(argument, exported, within)
    return found


def _is_ours(kind):
    return kind.__module__.partition(".")[0] in ("sqi", "tests")


def _hints(thing, names=None):
    try:
        return typing.get_type_hints(thing, localns=names)
    except NameError as error:  # it is imported only for type checkers
        ours = [it for name, it in sys.modules.items() if name.startswith("sqi.")]
        found = next((vars(it)[error.name] for it in ours if error.name in vars(it)), typing.Any)
        return _hints(thing, {**(names or {}), error.name: found})


def list_routes():
    """Those that the OpenAPI description leaves out. Tests look for them on a running server."""
    from fastapi.routing import APIWebSocketRoute, iter_route_contexts

    from sqi.server.app import create_app

    pages, sockets = {}, [link.LINK_PATH]
    for route in iter_route_contexts(create_app().routes):
        if isinstance(route.original_route, APIWebSocketRoute):
            sockets.append(route.original_route.path)
        elif not route.include_in_schema:
            pages.setdefault(route.path, []).extend(sorted(route.methods))
    return {"pages": pages, "sockets": sockets}


if __name__ == "__main__":
    print(json.dumps(describe_installation() | list_routes()))
