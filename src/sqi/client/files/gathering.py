"""From the paths that a job names to the files that are sent, and the rest of its manifest."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from functools import partial
from typing import BinaryIO

from sqi.client.files.references import Reference
from sqi.errors import InputError
from sqi.files.sending import Source
from sqi.integrations.scenes import as_opened_here
from sqi.model.files.manifest import MAX_ROOTS, Manifest, OutputPlace, check_limits
from sqi.model.files.paths import key_of, parts_of, path_of, top_folder
from sqi.model.paths import PathRule, form_of

PARTIAL_NAME = re.compile(r"\.sqi-[0-9a-f]+\.part")  # of a download

# How applications write a frame's number, or a tile's.
_NUMBER_MARK = re.compile(r"#+|@+|%0?[0-9]?d|\$F[0-9]?|<UDIM>")
_BUFFER_BYTES = 512  # reads are of whole chunks, and a given size saves two system calls
_VARYING = re.compile(r"[#@%${<]")


class Gathering:
    def __init__(
        self, references: Sequence[Reference], shared_roots: Iterable[str], has_dependencies: bool
    ) -> None:
        """A job that has dependencies may name inputs that those will write."""
        self.sources: dict[str, Source] = {}
        self._shared = [PathRule(form, it, it) for it in shared_roots if (form := form_of(it))]
        self._has_dependencies = has_dependencies
        self._links: dict[str, None] = {}
        self._folders: dict[str, None] = {}
        self._roots: dict[str, None] = {}
        self._kept: dict[str, None] = {}
        self._needed_roots: dict[str, None] = {}
        self._total_bytes = 0
        inputs = [it for it in references if it.data_flow in ("IN", "INOUT")]
        written = [it for it in references if it.data_flow in ("OUT", "INOUT")]
        # A scene finds its files by relative paths, so it is in the worker's copy if any is.
        has_scene = any(it.is_in_scene for it in references)
        self._is_all_in_copy = has_scene and any(
            not self._rule_for(it.path) and os.path.exists(as_opened_here(it.path)) for it in inputs
        )
        for reference in (*inputs, *written):
            self._add_root(reference, has_scene)
        self._written = {it.path for it in written}
        self._outputs = list(
            dict.fromkeys(_place(it) for it in written if not self._stays(it.path))
        )
        folders = (_status(it.folder, "an output") for it in self._outputs if not it.prefix)
        self._output_folders = {(it.st_dev, it.st_ino) for it in folders if it}
        for reference in inputs:
            self._add_input(reference)
        declared = tuple(os.path.join(it.path, "") for it in inputs if it.data_flow == "INOUT")
        writable = (path for path, it in self.sources.items() if it.is_writable)
        # Inputs that an output may replace, though the job does not say so.
        self.exposed = {it for it in writable if not os.path.join(it, "").startswith(declared)}
        self._keep([it.path for it in references if it.data_flow == "NONE"], [*inputs, *written])

    def manifest(self) -> Manifest:
        """Without its files, which have yet to be read."""
        links = _outermost(self._links)
        below_links = tuple(map(_key, links))
        roots = _outermost(self._roots)
        return Manifest(
            folders=tuple(self._folders),
            links=links,
            outputs=tuple(
                it for it in self._outputs if not _key(it.folder).startswith(below_links)
            ),
            roots=roots if len(roots) <= MAX_ROOTS else _outermost(map(top_folder, roots)),
            kept=tuple(self._kept),
            shared_roots=tuple(self._needed_roots),
        )

    def _rule_for(self, path: str) -> PathRule | None:
        return next((it for it in self._shared if it.covers(path)), None)

    def _stays(self, path: str) -> bool:
        return not self._is_all_in_copy and self._rule_for(path) is not None

    def _add_root(self, reference: Reference, has_scene: bool) -> None:
        path = reference.path
        parts = parts_of(path)
        if self._stays(path):
            self._kept[self._need_location_of(path)] = None
        elif has_scene:
            self._roots[top_folder(path)] = None
        elif path == "/":
            raise InputError(f"{reference.origin} is the whole disk; name a folder on it")
        else:
            is_own_root = reference.is_folder or path_of(parts[:-1]) == "/"
            self._roots[path if is_own_root else path_of(parts[:-1])] = None

    def _need_location_of(self, path: str) -> str:
        """Its root, as the path spells it."""
        rule, parts = self._rule_for(path), parts_of(path)
        assert rule is not None
        root = path_of(parts[: len(parts) - len(rule.below(path))])
        self._needed_roots[root] = None
        return root

    def _keep(self, paths: list[str], travelling: list[Reference]) -> None:
        """A path with no data flow leads into the copy if it holds, or is in, one that does."""
        moved = [it for it in travelling if not self._stays(it.path)] if paths else []
        folders = tuple(_key(it.path) for it in moved if it.is_folder)
        for path in paths:
            key = _key(path)
            is_related = key.startswith(folders) or any(
                _key(it.path).startswith(key) for it in moved
            )
            if path != "/":
                (self._roots if is_related else self._kept)[path] = None

    def _add_input(self, reference: Reference) -> None:
        path = reference.path
        is_pattern = _NUMBER_MARK.search(os.path.basename(path)) and not os.path.exists(path)
        if self._is_linked(path, as_link=reference.is_in_scene or not is_pattern):
            return
        local = as_opened_here(path) if reference.is_in_scene else path
        is_writable = path in self._written
        if (status := _status(local, reference.origin)) and stat.S_ISDIR(status.st_mode):
            if not reference.is_in_scene:
                self._add_folder(path, is_writable, {(status.st_dev, status.st_ino)})
        elif status:
            if not stat.S_ISREG(status.st_mode) and not reference.is_in_scene:
                raise InputError(f"{reference.origin}: {path} is neither a file nor a folder")
            self._add_file(path, local, status, is_writable)
        elif not (reference.is_in_scene or is_writable or self._is_output(path)):
            self._add_sequence(reference)

    def _is_linked(self, path: str, *, as_link: bool = True) -> bool:
        if not (self._shared and self._rule_for(path)):
            return False
        self._need_location_of(path)
        if as_link and len(parts_of(path)) > 1:
            self._links[path] = None
        return True

    def _add_sequence(self, reference: Reference) -> None:
        folder, name = os.path.split(reference.path)
        pieces = _NUMBER_MARK.split(name)
        shape = re.compile("-?[0-9]+".join(map(re.escape, pieces)))
        names = _names_in(folder) if len(pieces) > 1 and os.path.isdir(folder) else []
        paths = [os.path.join(folder, it) for it in names if shape.fullmatch(it)]
        if not paths and not self._has_dependencies:
            raise InputError(
                f"{reference.origin}: {reference.path} does not exist, so it cannot be uploaded; "
                "check the path"
            )
        for path in paths:
            if status := _status(path, reference.origin):
                self._add_file(path, path, status, False)

    def _add_folder(self, folder: str, is_writable: bool, above: set[tuple[int, int]]) -> None:
        """Links are followed, and become what they lead to."""
        parts_of(folder)
        own_outputs = [it for it in self._outputs if it.folder == folder]
        if not (names := _names_in(folder)):
            self._folders[folder] = None
            self._check_limits()
        for name in names:
            path = os.path.join(folder, name)
            status = _status(path, f"in {folder}")
            if status is None or PARTIAL_NAME.fullmatch(name) or self._is_linked(path):
                continue
            may_change = is_writable or any(name.startswith(it.prefix) for it in own_outputs)
            identity = status.st_dev, status.st_ino
            if not stat.S_ISDIR(status.st_mode):
                self._add_file(path, path, status, may_change)
            elif identity not in above and identity not in self._output_folders:  # old renders
                self._add_folder(path, may_change, above | {identity})

    def _add_file(self, path: str, local: str, status: os.stat_result, is_writable: bool) -> None:
        if source := self.sources.get(path):
            source.is_writable |= is_writable
        elif stat.S_ISREG(status.st_mode):
            self.sources[path] = Source(path, partial(_open, local), status, None, is_writable)
            self._total_bytes += status.st_size
            self._check_limits()

    def _check_limits(self) -> None:
        check_limits(len(self.sources) + len(self._folders), self._total_bytes)

    def _is_output(self, path: str) -> bool:
        parts = parts_of(path)
        return any(it.holds(parts) or it.folder == path for it in self._outputs)


def _place(reference: Reference) -> OutputPlace:
    """A file's name may be a pattern, and applications add numbers and extensions to it."""
    if reference.is_folder:
        return OutputPlace(reference.path)
    parts = parts_of(reference.path)
    if len(parts) < 2:
        return OutputPlace(reference.path)
    stem = os.path.splitext(parts[-1])[0]
    return OutputPlace(path_of(parts[:-1]), _VARYING.split(stem)[0])


def _key(path: str) -> str:
    return key_of(parts_of(path))


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    outermost, last = [], "\0"
    for key, path in sorted((_key(it), it) for it in paths):
        if not key.startswith(last):
            outermost.append(path)
            last = key
    return tuple(outermost)


def _status(path: str, origin: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except UnicodeError:
        raise InputError(f"{origin}: this locale cannot spell {path}; use one with UTF-8") from None
    except OSError as error:
        if not os.path.exists(path) and (os.path.islink(path) or _NUMBER_MARK.search(path)):
            return None  # a link to itself, or a pattern that Windows takes for no name
        raise InputError(f"{origin}: cannot read {path}: {error.strerror}") from None


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None


def _open(path: str) -> BinaryIO:
    return open(path, "rb", buffering=_BUFFER_BYTES)
