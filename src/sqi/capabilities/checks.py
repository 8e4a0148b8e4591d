"""Running one check of a detector."""

import ntpath
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from sqi.capabilities.detectors import Check
from sqi.capabilities.globs import expand
from sqi.capabilities.host import Host, NotRunningError, describe_error

# `failed` means that the check could not look everywhere, so a miss proves nothing.
Status = Literal["matched", "missed", "skipped", "failed"]


class Finding(Struct, frozen=True):
    location: str  # a path, a registry key or $NAME; never a variable's value, which may be secret
    signals: tuple[str, ...]  # where to look for a version, best first


class Outcome(Struct, frozen=True):
    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()


def run_check(host: Host, check: Check) -> Outcome:
    if check.system and check.system != host.system:
        return Outcome("skipped", f"only for {check.system}")
    try:
        return _RUNNERS[check.kind](host, check)
    except NotRunningError:
        return Outcome("skipped", "not possible in an image")
    except (OSError, ValueError) as error:
        return Outcome("failed", describe_error(error))


def _find_program(host: Host, check: Check) -> Outcome:
    for path in _program_candidates(host, check.target):
        try:
            if host.is_executable(path):
                # A link such as /usr/local/bin/hython shows its version only in its target.
                return Outcome("matched", findings=(Finding(path, (path, host.resolve(path))),))
        except OSError:
            continue
    return Outcome("missed", "no executable of that name on PATH")


def _program_candidates(host: Host, name: str) -> Iterator[str]:
    endings = [""]
    if host.is_windows:
        known = (host.getenv("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")
        endings = ([""] if ntpath.splitext(name)[1] else []) + [end for end in known if end]
    if "/" in name or (host.is_windows and "\\" in name):
        stems = [name]
    else:
        # A relative entry means another folder for each task, so it proves nothing.
        folders = [f for f in host.search_path() if f.startswith("/") or ntpath.isabs(f)]
        stems = [host.join(folder, name) for folder in folders]
    return (stem + ending for stem in stems for ending in endings)


def _find_paths(host: Host, check: Check) -> Outcome:
    paths, problems = expand(host, check.target)
    findings = tuple(Finding(path, (path,)) for path in paths)
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        return Outcome("failed", problems[0] + more, findings)
    return Outcome("matched", findings=findings) if findings else Outcome("missed", "no such path")


def _find_variable(host: Host, check: Check) -> Outcome:
    value = host.getenv(check.target)
    if value is None:
        return Outcome("missed", "the variable is not set")
    if check.matches and not check.matches.is_found_in(value):
        return Outcome("missed", f"its value does not match {check.matches.pattern}")
    return Outcome("matched", findings=(Finding(f"${check.target}", (value,)),))


def _find_registry_key(host: Host, check: Check) -> Outcome:
    if not host.is_windows:
        return Outcome("skipped", "only for windows")
    if not host.registry_key_exists(check.target):
        return Outcome("missed", "no such key")
    return Outcome("matched", findings=(Finding(check.target, (check.target,)),))


_RUNNERS: dict[str, Callable[[Host, Check], Outcome]] = {
    "exe": _find_program,
    "path_glob": _find_paths,
    "env": _find_variable,
    "registry": _find_registry_key,
}
