"""Running one search for one install."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from sqi.capabilities.findings import ReadErrors
from sqi.capabilities.globs import matching_names
from sqi.capabilities.host import Host, describe_error
from sqi.capabilities.installs import Install
from sqi.capabilities.plugins.declarations import Context, Declaration
from sqi.capabilities.plugins.folders import search_folders
from sqi.capabilities.plugins.formats import blender, file_name, houdini, maya
from sqi.capabilities.plugins.naming import identify
from sqi.capabilities.plugins.results import FolderResult, SearchOutcome
from sqi.capabilities.schema import KnownPlugin, PluginSearch
from sqi.model.profile import Plugin
from sqi.model.versions import numeric_parts

MAX_FOLDERS = 200  # for one search
MAX_FOLDER_ENTRIES = 1000
MAX_DECLARATIONS = 200  # in one file

READERS: dict[str, Callable[[Context, str], Iterator[Declaration]]] = {
    "blender-addon": blender.read_addon,
    "blender-extension": blender.read_extension,
    "maya-module": maya.read_module,
    "houdini-package": houdini.read_package,
    "file-name": file_name.read_file_name,
}


def run_search(
    search: PluginSearch, known: Sequence[KnownPlugin], install: Install, host: Host
) -> SearchOutcome:
    context = Context(host, install, ReadErrors())
    results: list[FolderResult] = []
    ahead: list[str] = []
    seen: set[str] = set()
    try:
        for pattern, folders in search_folders(context, search):
            if not folders:
                results.append(FolderResult(pattern, exists=False))
            ahead += folders
            while ahead:
                if (folder := ahead.pop(0)) in seen:
                    continue
                if len(seen) == MAX_FOLDERS:
                    raise ValueError(f"only the first {MAX_FOLDERS} folders were read")
                seen.add(folder)
                results.append(_read_folder(context, search, known, folder, ahead))
    except (OSError, ValueError) as error:
        context.errors.problems.append(describe_error(error))
    return SearchOutcome(
        tuple(results), context.errors.summary() if context.errors.problems else ""
    )


def _read_folder(
    context: Context,
    search: PluginSearch,
    known: Sequence[KnownPlugin],
    folder: str,
    ahead: list[str],
) -> FolderResult:
    """Adds the folders that its files point at to `ahead`."""
    host = context.host
    if (listed := context.errors.catch(host.list_dir, folder)) is None:
        return FolderResult(folder, exists=False)
    names = [name for name in listed if not name.startswith((".", "__"))]
    if search.files:
        names = matching_names(search.files, names, host.is_windows)
    # By name, so that what comes with the application costs no read.
    bundled = set(search.skip)
    wanted = [name for name in names if host.paths.splitext(name)[0].lower() not in bundled]
    if len(wanted) > MAX_FOLDER_ENTRIES:
        context.errors.problems.append(
            f"only the first {MAX_FOLDER_ENTRIES:,} of the {len(wanted):,} entries in {folder} "
            "were read"
        )
    plugins: list[Plugin] = []
    ignored: list[str] = []
    for name in wanted[:MAX_FOLDER_ENTRIES]:
        path = host.join(folder, name)
        try:
            for found in islice(READERS[search.format](context, path), MAX_DECLARATIONS):
                ahead += map(host.paths.normpath, found.more_folders)
                outcome = found.rejection or (found.name and identify(context, found, known))
                if isinstance(outcome, Plugin):
                    plugins.append(outcome)
                elif outcome:
                    ignored.append(f"{found.name or name} in {found.location}: {outcome}")
        except ValueError as error:  # it names a path that no file can have
            ignored.append(f"{path}: {error}")
    plugins.sort(key=lambda it: numeric_parts(it.full_version), reverse=True)
    return FolderResult(
        folder, True, tuple(plugins), tuple(dict.fromkeys(ignored)), len(names) - len(wanted)
    )
