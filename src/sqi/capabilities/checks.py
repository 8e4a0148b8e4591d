"""Runs one check of any kind: exe, path_glob, env or registry."""

import ntpath
from collections.abc import Callable, Iterator

from sqi.capabilities.findings import Finding, ReadErrors, SearchResult
from sqi.capabilities.globs import candidates
from sqi.capabilities.host import Host
from sqi.capabilities.schema import Check


def search(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    return _SEARCHES[check.kind](host, check, errors)


def program_endings(host: Host, name: str) -> list[str]:
    if not host.is_windows:
        return [""]
    known = (host.getenv("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")
    return ([""] if ntpath.splitext(name)[1] else []) + [ending for ending in known if ending]


def _find_program(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    reason = "no executable of that name on PATH"
    for path in _program_candidates(host, check.target):
        executable = errors.catch(host.is_executable, path)
        if executable:
            return [Finding(path, path=path)], ""
        if executable is not None:
            reason = f"{path} is not an executable file"
        else:
            reason = _dangling_link(host, [path], errors) or reason
    return [], reason


def _dangling_link(host: Host, absent: list[str], errors: ReadErrors) -> str:
    """The reason for a miss, if one of these paths is a dangling link."""
    links = (path for path in absent if not errors.problems and errors.catch(host.is_link, path))
    return next((f"{link} is a dangling link" for link in links), "")


def _program_candidates(host: Host, name: str) -> Iterator[str]:
    endings = program_endings(host, name)
    if "/" in name or (host.is_windows and "\\" in name):
        stems = [name]
    else:
        # A relative entry means another folder for each task, so it proves nothing.
        folders = filter(host.is_absolute, dict.fromkeys(host.search_path()))
        stems = [host.join(folder, name) for folder in folders]
    return (stem + ending for stem in stems for ending in endings)


def _find_paths(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    bases = [""]
    if check.under_steam:
        from sqi.capabilities.steam import application_folders

        bases = application_folders(host, errors)
    named = [path for base in bases for path in candidates(host, check.target, errors, base)]
    paths = [path for path in named if errors.catch(host.stat, path)]
    if not paths and (dangling := _dangling_link(host, named, errors)):
        return [], dangling
    if check.files_only:
        paths = [path for path in paths if errors.catch(host.is_folder, path) is False]
    reason = "no such file" if check.files_only else "no such path"
    where = " in any Steam library" if check.under_steam else ""
    return [Finding(path, path=path) for path in paths], reason + where


def _find_variable(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    value = host.getenv(check.target)
    if value is None:
        return [], "the variable is not set"
    if check.matches and not check.matches.is_found_in(value):
        return [], f"its value does not match {check.matches.pattern}"
    # Only a detector that names something under the value declares it a path, and so no secret.
    is_path = (check.program or check.program_dir) and host.is_absolute(value)
    if is_path and errors.catch(host.stat, value) is None:
        return [], f"the variable is left over: {value} is gone"
    return [Finding(f"${check.target}", (value,), value if is_path else "")], ""


def _find_registry_keys(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    from sqi.capabilities.registry import find_keys

    return find_keys(host, check, errors)


_SEARCHES: dict[str, Callable[[Host, Check, ReadErrors], SearchResult]] = {
    "exe": _find_program,
    "path_glob": _find_paths,
    "env": _find_variable,
    "registry": _find_registry_keys,
}
