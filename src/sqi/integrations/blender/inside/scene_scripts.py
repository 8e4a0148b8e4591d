"""The file's Python that would change the picture, and that Blender skips unless it is allowed.

The code is only parsed here, never run.
"""

import re
from typing import TYPE_CHECKING, Any

import bpy  # type: ignore[import-not-found]

if TYPE_CHECKING:
    from collections.abc import Iterator

    from sqi.integrations.blender.inside import scene_usage
else:
    import scene_usage

FIX = "If you trust the file, set AllowScripts=true."
# Besides the math module's, these are the names that Blender lets a driver use without scripts.
SAFE_NAMES = {"all", "any", "len", "max", "min", "pow", "round", "sum", "bool", "float", "int"}
SAFE_NAMES |= {"clamp", "lerp", "smoothstep", "frame", "bpy", "noise", "self"}
UNSAFE_SYNTAX = {"Attribute", "Lambda", "JoinedStr"}
UNSAFE_SYNTAX |= {"ListComp", "SetComp", "DictComp", "GeneratorExp"}
VIEWPORT_SETTING = re.compile(
    r"(^|\.)(hide|hide_viewport|hide_select|show_viewport|show_in_\w+|show_name|show_wire|levels"
    r"|display_\w+|empty_display_\w+|custom_shape_\w+|lock_\w+|is_visible)$"
)
PART = re.compile(r'(modifiers|nodes)\["(?:[^"\\]|\\.)*"\]')
FRAME_HANDLERS = {"render_init", "render_pre", "frame_change_pre", "frame_change_post"}
# Rigs use these to keep their panels up to date, so they count only if they change the scene.
OTHER_HANDLERS = {"load_post", "depsgraph_update_pre", "depsgraph_update_post"}
SCENE_DATA = re.compile(r"(bpy\.)?(data|context)\.(?!window_manager|preferences|texts)")
SCENE_OPERATOR = re.compile(r"bpy\.ops\.(?!wm\.|ui\.|screen\.|view3d\.|preferences\.)")
CHANGING_CALLS = {"new", "remove", "link", "unlink", "load", "frame_set", "keyframe_insert"}


def skipped_scripts(usage: "scene_usage.Usage") -> "list[str]":
    messages = [
        f"the driver of {curve.data_path} on {scene_usage.describe(users)} needs Python "
        f"({curve.driver.expression[:100]}), which Blender skips. {FIX}"
        for block, users in usage.blocks.items()
        if getattr(block, "animation_data", None)
        for curve in block.animation_data.drivers
        if _needs_python(curve) and _affects_render(block, curve.data_path, usage)
    ]
    for text in bpy.data.texts:
        effect = effect_of(text.as_string()) if text.use_module else ""
        if effect:
            messages.append(f"the script '{text.name}' {effect}, and Blender skips it. {FIX}")
    return list(dict.fromkeys(messages))


def _parse(source: str, mode: str) -> Any:
    import ast

    try:
        return ast.parse(source, mode=mode)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # it would do nothing even if it were allowed


def _needs_python(curve: Any) -> bool:
    driver = curve.driver
    if curve.mute or driver.type != "SCRIPTED" or driver.is_simple_expression:
        return False
    import ast
    import math

    tree = _parse(driver.expression.strip(), "eval")
    names = SAFE_NAMES | {variable.name for variable in driver.variables} | set(dir(math))
    return tree is not None and any(
        type(node).__name__ in UNSAFE_SYNTAX
        or (isinstance(node, ast.Name) and node.id not in names)
        for node in ast.walk(tree)
    )


def _affects_render(block: Any, path: str, usage: "scene_usage.Usage") -> bool:
    if VIEWPORT_SETTING.search(path):
        return False
    match = PART.match(path)
    try:
        block.path_resolve(path)
    except ValueError:
        return False  # it drives something that was deleted
    if match is None:
        return True
    part = block.path_resolve(match[0])
    if match[1] == "nodes":
        return part.as_pointer() in usage.tracer.live_nodes or path.endswith(".mute")
    return bool(part.show_render) or path.endswith(".show_render")


def effect_of(source: str) -> str:
    """How a script that runs on loading would change a render, or "" if it would not."""
    import ast

    tree = _parse(source, "exec")
    if tree is None:
        return ""
    functions = {it.name: it for it in tree.body if isinstance(it, ast.FunctionDef)}
    aliases: dict[str, str] = {}
    for node in _executed(tree.body, functions):
        if isinstance(node, ast.Call):
            called = _dotted(node.func, aliases)
            owner, _, method = called.rpartition(".")
            handler = owner.rpartition(".")[2]
            if method in ("append", "insert", "extend") and handler in FRAME_HANDLERS:
                return f"adds a {handler} handler"
            function = functions.get(getattr(node.func, "id", ""))
            for name, value in zip(function.args.args if function else (), node.args):  # noqa: B905
                aliases[name.arg] = _dotted(value, aliases)
            function = _added_handler(node, functions)
            if function and function.args.args:
                aliases[function.args.args[0].arg] = "bpy.context.scene"
            if SCENE_OPERATOR.match(called) or (
                SCENE_DATA.match(called) and method in CHANGING_CALLS
            ):
                return "changes the scene"
        elif isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            if SCENE_DATA.match(_dotted(node, aliases)):
                return "changes the scene"
        elif isinstance(node, ast.For) and isinstance(node.target, ast.Name):
            aliases[node.target.id] = _dotted(node.iter, aliases)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            aliases[node.targets[0].id] = _dotted(node.value, aliases)
    return ""


def _executed(body: "list[Any]", functions: "dict[str, Any]") -> "Iterator[Any]":
    """The syntax that runs on loading, in order: not classes, nor functions that nothing calls."""
    import ast

    pending, called = body[::-1], {None}
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda)):
            continue
        yield node
        if isinstance(node, ast.Call):
            function = functions.get(getattr(node.func, "id", "")) or _added_handler(
                node, functions
            )
            if function not in called:
                called.add(function)
                pending += function.body[::-1]
        pending += list(ast.iter_child_nodes(node))[::-1]


def _added_handler(call: Any, functions: "dict[str, Any]") -> Any:
    """The script's own function that the call adds to one of OTHER_HANDLERS, or None."""
    *_, handlers, method = ["", *_dotted(call.func, {}).split(".")]
    is_added = handlers in OTHER_HANDLERS and method in ("append", "insert") and call.args
    return functions.get(getattr(call.args[-1], "id", "")) if is_added else None


def _dotted(node: Any, aliases: "dict[str, str]") -> str:
    """An expression's names: bpy.data.objects.location for bpy.data.objects["A"].location."""
    import ast

    names = []
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        names += [node.attr] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    names.append(aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "")
    return ".".join(reversed(names))
