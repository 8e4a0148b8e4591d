"""What a detector is, once it has been validated."""

from msgspec import Struct

from sqi.capabilities.regexes import Regex


class Check(Struct, frozen=True, omit_defaults=True):
    kind: str  # exe, path_glob, env or registry
    target: str  # the program, pattern, variable or key
    matches: Regex | None = None  # for env
    system: str = ""  # empty for every system
    # Patterns that start at the match or, when that is a file, at its folder.
    program: str = ""
    program_dir: str = ""
    version_folders: tuple[str, ...] = ()
    # For path_glob.
    files_only: bool = False
    under_steam: bool = False
    # For registry.
    where: tuple[tuple[str, Regex], ...] = ()  # values that the key must have
    recorded_in: str = ""  # the values, below the key, that hold install folders
    recorded_file: str = ""  # what such a folder must still hold


class PluginSearch(Struct, frozen=True, omit_defaults=True):
    format: str
    folders: tuple[tuple[str, ...], ...]  # each with its alternatives
    system: str = ""  # empty for every system
    install: Regex | None = None  # only for installs whose path it is found in
    files: str = ""  # a pattern for the names in those folders
    skip: tuple[str, ...] = ()  # names that come with the application
    version_marker: str = ""  # what stands for the install's version in a variable's value


class KnownPlugin(Struct, frozen=True, omit_defaults=True):
    """A plug-in that goes by several names, or does not declare what it is."""

    name: str
    matches: Regex
    version_file: str = ""  # a pattern that starts at the plug-in's folder
    version_from: Regex | None = None
    ignore_version: str = ""  # what it declares whatever its version is
    built_for: Regex | None = None  # picks out the application's version


class Detector(Struct, frozen=True, omit_defaults=True):
    tag: str
    checks: tuple[Check, ...]
    version_from: Regex | None = None
    version_package: str = ""
    version_in_bundle: bool = False
    plugin_searches: tuple[PluginSearch, ...] = ()
    known_plugins: tuple[KnownPlugin, ...] = ()
