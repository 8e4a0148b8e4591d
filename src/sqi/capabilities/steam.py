"""Where Steam keeps applications."""

import re

from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.globs import find
from sqi.capabilities.host import Host

_STEAM_HOMES = {
    "linux": (
        "~/.local/share/Steam",
        "~/.steam/steam",
        "~/.var/app/com.valvesoftware.Steam/.local/share/Steam",
        "~/snap/steam/common/.local/share/Steam",
    ),
    "darwin": ("~/Library/Application Support/Steam",),
    "windows": (r"C:\Program Files (x86)\Steam",),
}


def application_folders(host: Host, errors: ReadErrors) -> list[str]:
    """The `steamapps/common` of each library, whether or not it exists."""
    libraries = []
    for pattern in _STEAM_HOMES.get(host.system, ()):
        for home in find(host, pattern, errors):
            libraries.append(home)
            for index in find(host, "*/libraryfolders.vdf", errors, home):
                libraries += _listed_libraries(errors.catch(host.read_text, index) or "")
    return [
        host.join(host.join(library, "steamapps"), "common")
        for library in dict.fromkeys(libraries)
        if host.is_absolute(library)
    ]


def _listed_libraries(index: str) -> list[str]:
    # Older files give each library under its number instead of "path".
    quoted = re.findall(r'"(?:path|[0-9]+)"[ \t]+"((?:[^"\\\0]|\\[^\0])*)"', index)
    return [re.sub(r"\\(.)", r"\1", text) for text in quoted]
