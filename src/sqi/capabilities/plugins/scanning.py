"""The plug-ins of every install that a scan has found."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

from msgspec.structs import replace

from sqi.capabilities.deadlines import run_each
from sqi.capabilities.findings import ReadErrors, is_gone
from sqi.capabilities.host import Host
from sqi.capabilities.installs import Install
from sqi.capabilities.plugins.results import FoundPlugin, InstallPlugins, SearchOutcome
from sqi.capabilities.schema import Detector, PluginSearch

# Each gives two tags at most, which leaves half of what a worker may report to the rest.
MAX_PLUGINS = 500

SourcedDetector = tuple[Detector, str]


def find_plugins(
    host: Host,
    application: str,
    install: Install,
    detectors: Sequence[SourcedDetector],
    earlier: Sequence[InstallPlugins],
) -> InstallPlugins:
    """Runs the searches of all the application's detectors. The first of a name counts."""
    # Most workers have no application with plug-ins, and start sooner without the readers.
    from sqi.capabilities.plugins.search import run_search

    known = [rule for detector, _ in detectors for rule in detector.known_plugins]
    known_names = {rule.name for rule in known}
    searches = [
        (search, source)
        for detector, source in detectors
        for search in detector.plugin_searches
        if _applies(search, host, install)
    ]
    calls = [partial(run_search, search, known, install) for search, _ in searches]
    outcomes = run_each(host, calls, when_late=lambda reason: SearchOutcome(problem=reason))
    found: dict[str, FoundPlugin] = {}
    for outcome, (_, source) in zip(outcomes, searches, strict=True):
        for plugin in (it for folder in outcome.folders for it in folder.plugins):
            found.setdefault(plugin.name, FoundPlugin(plugin, source, plugin.name in known_names))
    result = InstallPlugins(application, install, tuple(outcomes), ())
    if result.problems:
        found |= {it.plugin.name: it for it in _out_of_sight(host, result, earlier)}
    return replace(result, found=tuple(found[name] for name in sorted(found)))


def within_limit(results: Sequence[InstallPlugins]) -> tuple[tuple[InstallPlugins, ...], str]:
    """What is reported, and a warning if that is not all. Known plug-ins are the last to go."""
    every = [(n, it) for n, result in enumerate(results) for it in result.found]
    if len(every) <= MAX_PLUGINS:
        return tuple(results), ""
    kept = set(sorted(every, key=lambda it: (not it[1].is_known, it[1].plugin.name))[:MAX_PLUGINS])
    limited = tuple(
        replace(result, found=tuple(it for it in result.found if (n, it) in kept))
        for n, result in enumerate(results)
    )
    return limited, (
        f"the installs have {len(every):,} plug-ins in all, and only {MAX_PLUGINS} get tags; "
        "name those that jobs need under a detector's plugins.known"
    )


def _applies(search: PluginSearch, host: Host, install: Install) -> bool:
    if search.system not in ("", host.system):
        return False
    return not search.install or search.install.is_found_in(install.real_path)


def _out_of_sight(
    host: Host, now: InstallPlugins, earlier: Sequence[InstallPlugins]
) -> Iterator[FoundPlugin]:
    """What an earlier scan found in files that this one could not read or did not reach."""
    key = now.application, now.install
    folders = [folder for search in now.searches for folder in search.folders if folder.exists]
    listed = tuple(host.join(folder.folder, "") for folder in folders)
    seen = {(it.name, it.location): it for folder in folders for it in folder.plugins}
    unseen = []
    for old in (
        it for held in earlier if (held.application, held.install) == key for it in held.found
    ):
        new = seen.get((old.plugin.name, old.plugin.location))
        if new is None:
            unseen.append(old)
        elif not new.version:  # the file with its version may be the one that failed
            yield old
    looks = [partial(_may_be_there, old.plugin.location, listed) for old in unseen]
    yield from compress(unseen, run_each(host, looks, when_late=lambda _: True))


def _may_be_there(path: str, listed: tuple[str, ...], host: Host) -> bool:
    if not path.startswith(listed):
        return not is_gone(path, host)
    # The search came by, so a file that can be read no longer declares the plug-in.
    errors = ReadErrors()
    errors.catch(partial(host.read_start, size_bytes=1), path)
    return bool(errors.problems)
