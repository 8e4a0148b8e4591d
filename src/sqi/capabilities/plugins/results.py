"""What the searches for plug-ins found, and what they passed over."""

from msgspec import Struct

from sqi.capabilities.installs import Install
from sqi.model.profile import Plugin


class FolderResult(Struct, frozen=True):
    folder: str  # the pattern, if it matched nothing
    exists: bool
    plugins: tuple[Plugin, ...] = ()  # the newest first
    ignored: tuple[str, ...] = ()  # each with the reason
    bundled_count: int = 0


class SearchOutcome(Struct, frozen=True):
    folders: tuple[FolderResult, ...] = ()
    problem: str = ""  # why it may have found too little


class FoundPlugin(Struct, frozen=True):
    plugin: Plugin
    source: str  # of the detector whose search found it
    is_known: bool


class InstallPlugins(Struct, frozen=True):
    application: str  # its tag, in lower case
    install: Install
    searches: tuple[SearchOutcome, ...]
    found: tuple[FoundPlugin, ...]  # one for each name

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return tuple(it.plugin for it in self.found)

    @property
    def problems(self) -> list[str]:
        return [it.problem for it in self.searches if it.problem]
