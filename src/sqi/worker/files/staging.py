"""Bringing a copy to what its next task must find. This runs in a thread."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace

from sqi.errors import SqiError
from sqi.files.channel import Channel
from sqi.files.fetching import fetch
from sqi.files.packs import hash_of
from sqi.files.sending import stamp_of
from sqi.formatting import file_size, size_progress
from sqi.model.files.manifest import FileEntry, Manifest
from sqi.model.files.paths import Parts, key_of, parts_of
from sqi.model.paths import PathRule
from sqi.protocol.files import ATTEMPT_PATH, AttemptInputs
from sqi.protocol.link import Assign
from sqi.worker.files.cache import ReadOnlyCache
from sqi.worker.files.copies import Copies, Copy, Placed, stamp_in_copy
from sqi.worker.files.mapping import on_location, rules_for_copy
from sqi.worker.folders import remove_folder

_LEAST_SHARED_BYTES = 8 * 2**20  # such an input is read-only, and on the disk once for all copies
_BACKDATED_S = 10  # so that any write changes the time, however coarse the clock
_LOCK_POLL_S = 0.1


class Staging:
    def __init__(
        self,
        copies: Copies,
        copy: Copy,
        assign: Assign,
        channel: Channel,
        on_status: Callable[[str], None],
    ) -> None:
        self._copies = copies
        self._copy = copy
        self._assign = assign
        self._channel = channel
        self._on_status = on_status
        self._path = ATTEMPT_PATH.format(attempt_id=assign.attempt_id)

    def run(self) -> tuple[PathRule, ...]:
        """Returns the task's path mapping rules."""
        job = self._copy.job
        inputs = self._channel.ask(f"{self._path}/inputs", AttemptInputs)
        while not job.fetching.acquire(timeout=_LOCK_POLL_S):  # so that each chunk comes once
            self._channel.pause()
            self._on_status(job.status)
        try:
            job.manifest = job.manifest or self._channel.ask(f"{self._path}/manifest", Manifest)
            inputs = _with_named_outputs(inputs, job.manifest)
            was_used = self._copy.folder.root.exists()
            try:
                self._fill(job.manifest, inputs)
            except OSError:
                if not was_used:
                    raise
                remove_folder(self._copy.folder.root)  # a task may have left anything in the way
                self._fill(job.manifest, inputs)
        finally:
            job.fetching.release()
        return rules_for_copy(self._copy.folder.root, job.manifest, inputs, self._assign.path_rules)

    def _fill(self, manifest: Manifest, inputs: AttemptInputs) -> None:
        copy = self._copy
        self._copies.create(copy)
        copy.locations = inputs.locations
        wanted = {parts_of(it.path): it for it in (*manifest.files, *inputs.files)}
        links = {parts_of(it): it for it in manifest.links}
        self._clear(wanted, links)
        for folder in (*manifest.folders, *(it.folder for it in manifest.outputs)):
            copy.folder.make_folder(parts_of(folder))
        placed = {
            parts: self._link(parts, path, inputs)
            for parts, path in links.items()
            if parts not in copy.inputs and parts not in wanted
        }
        absent = {parts: it for parts, it in wanted.items() if parts not in copy.inputs}
        produced = {it.path for it in inputs.files}
        for parts, entry in absent.items():
            self._channel.pause()
            is_only_read = not entry.is_writable and entry.path not in produced
            if is_only_read and (found := self._find_here(parts, entry, inputs)):
                placed[parts] = found
        if absent := {parts: it for parts, it in absent.items() if parts not in placed}:
            self._fetch(absent, produced)
        placed |= {parts: Placed(it.chunks) for parts, it in absent.items()}
        if placed:
            copy.stamps = {parts: stamp_in_copy(it) for parts, it in copy.folder.walk()}
            copy.inputs |= placed

    def _clear(self, wanted: dict[Parts, FileEntry], links: dict[Parts, str]) -> None:
        """Removes what an earlier task has spoiled or left."""
        copy, stamps = self._copy, {}
        inputs: dict[Parts, Placed] = {}
        for parts, status in copy.folder.walk():
            stamp, placed = stamp_in_copy(status), copy.inputs.get(parts)
            if entry := wanted.get(parts):
                stays = placed is not None and placed.chunks == entry.chunks and _is_current(placed)
            elif placed:
                stays = parts in links and not placed.chunks
            else:
                stays = parts in copy.of_session
            if stays and (not placed or stamp == copy.stamps.get(parts)):
                stamps[parts] = stamp
                inputs |= {parts: placed} if placed else {}
            else:
                copy.folder.remove(parts)
        copy.inputs, copy.stamps = inputs, stamps

    def _link(self, parts: Parts, path: str, inputs: AttemptInputs) -> Placed:
        if not (target := on_location(path, inputs.locations)):
            raise SqiError(f"{path} was not uploaded, and is on no storage location of this worker")
        self._copy.folder.point_to(parts, target)
        return Placed((), target)

    def _find_here(self, parts: Parts, entry: FileEntry, inputs: AttemptInputs) -> Placed | None:
        """On a storage location, if it is still as it was uploaded, or in another copy."""
        folder = self._copy.folder
        if target := on_location(entry.path, inputs.locations):
            self._report("Comparing the files on shared storage")
            if stamp := self._stamp_if_equal(target, entry):
                folder.point_to(parts, target)
                return Placed(entry.chunks, target, stamp)
        for other in list(self._copy.job.copies) if self._is_shared(entry) else ():
            if other.inputs.get(parts) == Placed(entry.chunks):
                with suppress(OSError):
                    folder.link_from(other.folder, parts)
                    status = folder.status(parts)
                    if status and stamp_in_copy(status) == other.stamps.get(parts):
                        return Placed(entry.chunks)
        return None

    def _stamp_if_equal(self, path: str, entry: FileEntry) -> str:
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size == entry.size_bytes:
                with open(path, "rb") as file:
                    for chunk in entry.chunks:
                        self._channel.pause()
                        if hash_of(file.read(chunk.size_bytes)) != chunk.hash:
                            return ""
                return stamp_of(status)
        return ""

    def _fetch(self, files: dict[Parts, FileEntry], produced: set[str]) -> None:
        done_bytes, total_bytes = 0, sum(it.size_bytes for it in files.values())
        self._report(f"Fetching {size_progress(0, total_bytes)}")
        if (room_bytes := self._copies.make_room(total_bytes)) < total_bytes:
            raise SqiError(
                f"the job's files need {file_size(total_bytes)}, and this worker has room for "
                f"{file_size(room_bytes)}; free some on the disk of {self._copy.folder.root.parent}"
            )
        whole = self._copies.cache
        fits_twice = room_bytes >= total_bytes + min(total_bytes, whole.limit_bytes)
        cache = whole if fits_twice else ReadOnlyCache(whole)
        chunks = (chunk for it in files.values() for chunk in it.chunks)
        with closing(fetch(self._channel, f"{self._path}/chunks", chunks, cache)) as contents:
            for parts, entry in files.items():
                is_read_only = self._is_shared(entry) and entry.path not in produced
                mode = (0o444 if is_read_only else 0o644) | (0o111 if entry.is_executable else 0)
                with self._copy.folder.create(parts, mode) as file:
                    for _ in entry.chunks:
                        done_bytes += file.write(next(contents))
                        self._report(f"Fetching {size_progress(done_bytes, total_bytes)}")
                    file.flush()
                    if os.utime in os.supports_fd:
                        os.utime(file.fileno(), (time.time() - _BACKDATED_S,) * 2)

    def _is_shared(self, entry: FileEntry) -> bool:
        is_large = entry.size_bytes >= _LEAST_SHARED_BYTES
        return self._copies.may_share_files and is_large and not entry.is_writable

    def _report(self, status: str) -> None:
        self._copy.job.status = status
        self._on_status(status)


def _with_named_outputs(inputs: AttemptInputs, manifest: Manifest) -> AttemptInputs:
    """Of the jobs further up, only the outputs in folders that this job names."""
    roots = tuple(key_of(parts_of(it)) for it in manifest.roots)
    named = [it for it in inputs.indirect_files if key_of(parts_of(it.path)).startswith(roots)]
    return replace(inputs, files=[*named, *inputs.files])


def _is_current(placed: Placed) -> bool:
    try:
        return not placed.target or stamp_of(os.stat(placed.target)) == placed.target_stamp
    except OSError:
        return False
