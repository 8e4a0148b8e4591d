"""What a format's reader is given, and what it gives back."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.host import Host
from sqi.capabilities.installs import Install
from sqi.model.versions import in_range, numeric_parts, read_version

MAX_DECLARATION_BYTES = 256 * 2**10

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)|%(\w+)%")
_NAME_AND_VERSION = re.compile(r"(.*?[^-_ .0-9])[-_ .]?(?:(?<=[-_ ])v)?([0-9]+(?:\.[0-9]+)+)")


@dataclass(frozen=True)
class Declaration:
    location: str  # the file that was read
    name: str = ""  # empty if the file declares no plug-in
    version: str = ""
    folder: str = ""  # where the plug-in's files are
    text: str = ""  # where its paths are written, if the format has no one folder
    rejection: str = ""  # why this install would not load it
    more_folders: tuple[str, ...] = ()  # where it tells the application to look as well


@dataclass(frozen=True)
class Context:
    """The install that plug-ins are looked for on behalf of."""

    host: Host
    install: Install
    errors: ReadErrors

    def read(self, path: str) -> str | None:
        """The start of a file, with plain line ends. None if there is no such file."""
        if self.errors.catch(self.host.is_folder, path) is not False:
            return None
        read = partial(self.host.read_start, size_bytes=MAX_DECLARATION_BYTES)
        if (data := self.errors.catch(read, path)) is None:
            return None
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
        return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")

    def is_version(self, comparison: str, bound: str) -> bool:
        """Compares the install's version. True where that cannot be told."""
        version = read_version(self.install.version, self.install.full_version)
        if version is None or not (parts := numeric_parts(bound)):
            return True
        # Of `20.5` alone, nobody can say whether it is past build 20.5.300.
        if len(parts) > len(version.parts) and parts[: len(version.parts)] == version.parts:
            return comparison != "<" or any(parts[len(version.parts) :])
        return in_range(version, comparison + bound)

    def expand(self, text: str, own: Mapping[str, str] | None = None) -> str | None:
        """The text with its variables' values, or None if one is not set here."""
        pieces = _VARIABLE.split(text)
        names = ["".join(filter(None, pieces[n : n + 3])) for n in range(1, len(pieces), 4)]
        values = [(own or {}).get(name) or self.host.getenv(name) or "" for name in names]
        if not all(values):
            return None
        return "".join(plain + it for plain, it in zip(pieces[::4], [*values, ""], strict=True))


def split_name(text: str) -> tuple[str, str]:
    """`htoa-6.3.4` gives the name and the version. `mp3` has none, for want of a dot."""
    found = _NAME_AND_VERSION.fullmatch(text)
    return (found[1], found[2]) if found else (text, "")
