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


class Detector(Struct, frozen=True, omit_defaults=True):
    tag: str
    checks: tuple[Check, ...]
    version_from: Regex | None = None
    version_package: str = ""
    version_in_bundle: bool = False
