"""From what a check found to an install that a task can start."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from sqi.capabilities.checks import program_endings
from sqi.capabilities.findings import Finding, ReadErrors
from sqi.capabilities.globs import find
from sqi.capabilities.host import Host
from sqi.capabilities.schema import Check, Detector
from sqi.capabilities.versions import read_versions, signals_on_disk


class Install(Struct, frozen=True):
    """Whatever is unknown is empty."""

    location: str  # what matched
    version: str = ""  # as in the version tag
    full_version: str = ""  # the most exact known, for choosing the newest
    program: str = ""  # the file that starts the application in batch mode
    program_dir: str = ""  # the folder to put first on a task's PATH
    real_path: str = ""  # the program, or else the match, with links followed


def describe_install(
    host: Host, detector: Detector, check: Check, finding: Finding, errors: ReadErrors
) -> Install:
    path = finding.path
    if not path:
        return Install(finding.location, *read_versions(detector.version_from, finding.signals))
    real_path = _follow_links(host, path, errors)
    is_folder = errors.catch(host.is_folder, path)
    real_folder = real_path if is_folder else host.paths.dirname(real_path)
    on_disk = signals_on_disk(host, detector, check, real_folder, errors)
    versions = read_versions(detector.version_from, (*on_disk, *finding.signals, path, real_path))

    if check.program:
        program = _find_program(host, check.program, real_folder, errors)
        real_path = _follow_links(host, program, errors) if program else real_path
    else:
        program = path if errors.catch(host.is_executable, path) else ""
    if check.program_dir:
        named = find(host, check.program_dir, errors, real_folder)
        program_dir = host.paths.normpath(named[0]) if named else ""
    else:
        program_dir = path if is_folder and not program else host.paths.dirname(program or path)
    return Install(finding.location, *versions, program, program_dir, real_path)


def merge_installs(found: Iterable[Install]) -> list[Install]:
    """Removes duplicates, keeping the most exact version that any check found."""
    merged: list[Install] = []
    # The first of equal installs supplies the paths, so those with a direct program go first.
    for install in sorted(found, key=_preference):
        index = next((n for n, kept in enumerate(merged) if _is_same(kept, install)), None)
        if index is None:
            merged.append(install)
            continue
        kept = merged[index]
        merged[index] = replace(
            kept,
            version=kept.version or install.version,
            full_version=max(kept.full_version, install.full_version, key=len),
        )
    return merged


def _preference(install: Install) -> tuple[bool, ...]:
    is_direct = install.real_path in (install.program, install.location)
    return not install.real_path, not install.program, not is_direct, not install.version


def _is_same(kept: Install, other: Install) -> bool:
    if not other.real_path:
        # A bare key or variable adds an install only when it names a version of its own.
        return other.version in ("", kept.version)
    # Links named for different versions can lead to one launcher, which goes by their names.
    versions_agree = kept.version == other.version or not (kept.version and other.version)
    return kept.real_path == other.real_path and versions_agree


def _follow_links(host: Host, path: str, errors: ReadErrors) -> str:
    real_path = errors.catch(host.resolve, path) or path
    # Every snap's launcher is a link to this one program.
    return path if host.paths.basename(real_path) == "snap" else real_path


def _find_program(host: Host, pattern: str, folder: str, errors: ReadErrors) -> str:
    for ending in program_endings(host, pattern):
        for path in find(host, pattern + ending, errors, folder):
            if errors.catch(host.is_executable, path):
                return str(host.paths.normpath(path))
    return ""
