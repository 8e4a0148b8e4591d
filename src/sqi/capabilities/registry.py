"""The `registry` check: keys, their subkeys, and the install folders that they record."""

import ntpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqi.capabilities.findings import Finding, ReadErrors, SearchResult
from sqi.capabilities.globs import find, matching_names
from sqi.capabilities.host import Host
from sqi.capabilities.schema import Check


class _Key(NamedTuple):
    path: str
    starred: tuple[str, ...] = ()  # the names that a `*` matched


def find_keys(host: Host, check: Check, errors: ReadErrors) -> SearchResult:
    findings = []
    reason = "no such key"
    hive, *names = check.target.split("\\")
    for key in _expand(host, _Key(hive), names, errors):
        wanted = _wanted_values(host, key, check, errors)
        if wanted is None:
            reason = "no such key has the values under 'where'"
            continue
        signals = (*key.starred, key.path, *wanted)
        problems_before = len(errors.problems)
        records = list(_recorded_folders(host, key, check, errors))
        if not records and len(errors.problems) == problems_before:
            findings.append(Finding(key.path, signals))
        for value, folder in records:
            reason = f"{key.path} is left over: its files in {folder} are gone"
            findings += [
                Finding(path, (*signals, value), path)
                for path in _recorded_files(host, folder, check, errors)
            ]
    return findings, reason


def _expand(host: Host, start: _Key, names: list[str], errors: ReadErrors) -> list[_Key]:
    keys = [start]
    for name in filter(None, names):
        if "*" not in name:
            keys = [_Key(f"{key.path}\\{name}", key.starred) for key in keys]
            continue
        keys = [
            _Key(f"{key.path}\\{subkey}", (subkey, *key.starred))
            for key in keys
            for subkey in _select(name, errors.catch(host.registry_subkeys, key.path) or ())
        ]
    return [key for key in keys if errors.catch(host.registry_key_exists, key.path)]


def _select(pattern: str, names: Iterable[str]) -> list[str]:
    if "*" in pattern:
        return matching_names(pattern, names, ignore_case=True)
    return [name for name in names if name.lower() == pattern.lower()]


def _wanted_values(host: Host, key: _Key, check: Check, errors: ReadErrors) -> list[str] | None:
    """The values that `where` asks for, or None if one is missing or different."""
    if not check.where:
        return []
    values = errors.catch(host.registry_values, key.path) or {}
    found = []
    for pattern, regex in check.where:
        texts = (str(values[name]) for name in _select(pattern, values))
        text = next(filter(regex.is_found_in, texts), None)
        if text is None:
            return None
        found.append(text)
    return found


def _recorded_folders(
    host: Host, key: _Key, check: Check, errors: ReadErrors
) -> Iterator[tuple[str, str]]:
    """The full name and the text of each value under `folder` that holds a path."""
    if not check.recorded_in:
        return
    *names, pattern = check.recorded_in.split("\\")
    for holder in _expand(host, key, names, errors):
        values = errors.catch(host.registry_values, holder.path) or {}
        for name in _select(pattern, values):
            text = str(values[name]).partition("\0")[0].strip().strip('"')
            if ntpath.isabs(text):
                yield f"{holder.path}\\{name}", ntpath.normpath(text)


def _recorded_files(host: Host, recorded: str, check: Check, errors: ReadErrors) -> list[str]:
    is_folder = errors.catch(host.is_folder, recorded)
    if is_folder is None:
        return []
    if not check.recorded_file:
        return [recorded]
    folder = recorded if is_folder else ntpath.dirname(recorded)
    return find(host, check.recorded_file, errors, folder)
