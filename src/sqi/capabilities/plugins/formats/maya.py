"""Maya's module files: `+ [MAYAVERSION:2025] [PLATFORM:linux] NAME VERSION PATH`."""

import re
from collections.abc import Iterator

from sqi.capabilities.findings import is_gone
from sqi.capabilities.plugins.declarations import Context, Declaration

_MODULE = re.compile(r"[ \t]*([+-])[ \t]+((?:\w+:\S+\s+)*+)(\S+)\s+(\S+)\s+(\S.*)")
_PLATFORMS = {"linux": ("linux",), "darwin": ("mac",), "windows": ("win64",)}


def read_module(context: Context, path: str) -> Iterator[Declaration]:
    text = context.read(path) or ""
    modules = [found for line in text.split("\n") if (found := _MODULE.fullmatch(line))]
    if text and not modules:
        yield Declaration(path, rejection="it has no line such as '+ NAME VERSION PATH'")
    for module in modules:
        sign, conditions, name, version, written = module.groups()
        rejection = "it is turned off" if sign == "-" else _unmet_condition(context, conditions)
        folder = "" if rejection else _folder(context, path, written)
        if folder and is_gone(folder, context.host):
            rejection = f"it is left over: {folder} is gone"
        yield Declaration(path, name, version, folder, rejection=rejection)


def _unmet_condition(context: Context, written: str) -> str:
    conditions = dict(it.lower().split(":", 1) for it in written.split())
    release = conditions.get("mayaversion")
    if release and release != context.install.version:
        return f"it is for version {release}"
    platform = conditions.get("platform")
    if platform and platform not in _PLATFORMS[context.host.system]:
        return f"it is for {platform}"
    return ""


def _folder(context: Context, file: str, written: str) -> str:
    """Empty if it depends on a variable that only Maya may know, as from Maya.env."""
    path = context.expand(written.strip().strip('"'))
    if path is None:
        return ""
    paths = context.host.paths
    return str(paths.normpath(paths.join(paths.dirname(file), path.replace("\\", "/"))))
