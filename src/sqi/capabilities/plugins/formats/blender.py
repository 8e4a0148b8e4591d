"""Blender's add-ons, which have a `bl_info`, and its extensions, which have a manifest."""

import re
from collections.abc import Iterator

from sqi.capabilities.plugins.declarations import Context, Declaration
from sqi.capabilities.plugins.formats.blender_engines import engines_below, engines_in

_BL_INFO = re.compile(r"^bl_info[ \t]*(?::[^=\n]{0,80})?=[ \t]*(?=\{)", re.MULTILINE)
_TOKEN = re.compile(
    r'''""".*?(?:"""|\Z)|\'\'\'.*?(?:\'\'\'|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?'''
    r"|#[^\n]*|\w+|\S",
    re.DOTALL,
)
_VERSION = re.compile(r"""["']version["']:(?:[(\[]([0-9,]+)|["']v?([0-9.]+))""")
_PLATFORMS = {"linux": "linux-", "darwin": "macos-", "windows": "windows-"}


def read_addon(context: Context, path: str) -> Iterator[Declaration]:
    name = context.host.paths.basename(path)
    is_one_file = name.endswith(".py")
    file = path if is_one_file else context.host.join(path, "__init__.py")
    # A module without bl_info is some add-on's library.
    if (text := context.read(file)) is None or (start := _BL_INFO.search(text)) is None:
        return
    name = name.removesuffix(".py")
    if (info := _dictionary_at(text, start.end())) is None:
        yield Declaration(file, name, rejection="its bl_info is never closed")
        return
    found = _VERSION.search(info)
    version = (found[1] or found[2]).replace(",", ".").strip(".") if found else ""
    yield Declaration(file, name, version, "" if is_one_file else path)
    yield from engines_in(file, text) if is_one_file else engines_below(context, path, info)


def read_extension(context: Context, path: str) -> Iterator[Declaration]:
    file = context.host.join(path, "blender_manifest.toml")
    if (text := context.read(file)) is None:
        return
    import tomllib

    try:
        manifest = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        yield Declaration(file, rejection=f"it is not valid TOML: {error}")
        return
    fields = {key: value for key, value in manifest.items() if isinstance(value, str)}
    if fields.get("type", "add-on") != "add-on":
        return
    oldest, too_new = (fields.get(f"blender_version_{end}", "") for end in ("min", "max"))
    platforms = manifest.get("platforms")
    rejection = ""
    if not context.is_version(">=", oldest):
        rejection = f"it needs version {oldest} or later"
    elif not context.is_version("<", too_new):
        rejection = f"it needs a version before {too_new}"
    elif platforms and _PLATFORMS[context.host.system] not in str(platforms):
        rejection = "it is for other systems"
    name = fields.get("id") or context.host.paths.basename(path)
    yield Declaration(file, name, fields.get("version", ""), path, rejection=rejection)
    if not rejection:
        yield from engines_below(context, path, text)


def _dictionary_at(text: str, start: int) -> str | None:
    """The dictionary's own entries, without comments or spaces.

    Not `ast`: the file may be cut short, or written for a newer Python than this one.
    """
    depth = 0
    kept: list[str] = []
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return "".join(kept)
        if depth == 1 and not token[0].startswith("#"):
            kept.append(token[0])
    return None
