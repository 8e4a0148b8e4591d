"""Writing a job's stored outputs to this machine."""

import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import BinaryIO

import filelock

from sqi.client.files.channels import open_channel
from sqi.client.files.index import Index, Submission
from sqi.client.transport import Transport, segment
from sqi.connect.local import user_data_dir
from sqi.errors import ConflictError, SqiError
from sqi.files.fetching import fetch
from sqi.files.folder import Folder
from sqi.files.packs import hash_of
from sqi.formatting import file_size
from sqi.model.files.manifest import Chunk
from sqi.model.files.paths import Parts, parts_of
from sqi.protocol.api import MAX_PAGE_ITEMS, Job
from sqi.protocol.files import DownloadedFile, StoredFile, StoredFiles

_SET_ASIDE = ".changed"
_AGAIN = "download again, or choose another folder with `sqi download --to`"


@dataclass
class _Target:
    folder: Folder
    parts: Parts
    partial: Parts
    chunks: tuple[Chunk, ...]
    is_executable: bool
    is_own_path: bool = False  # this machine has named it as an output
    rest: tuple[Chunk, ...] = field(init=False)  # what the partial file lacks

    @property
    def path(self) -> Path:
        return self.folder.root.joinpath(*self.parts)


class Download:
    """To the job's own output paths, if this machine has named them. No server can name others."""

    def __init__(self, api: Transport, job: Job, to: str | os.PathLike[str] | None) -> None:
        self._api = api
        self._job = job
        self._after = 0
        self._lost: list[_Target] = []
        self._submission: Submission | None = None
        if to is None and job.upload:
            with Index() as index:
                self._submission = index.submission(job.upload.snapshot_id)
        name = re.sub(r"[^\w-]+", "-", f"{job.name[:60]} {job.id[:8]}").strip("-")
        self._folder = Path(os.path.expanduser(name if to is None else to)).absolute()

    def fetch_new(self, on_progress: Callable[[int, int], None]) -> list[DownloadedFile]:
        """The outputs that have been stored since the last call.

        One that the store has lost is an error only once the job has ended without replacing it.
        """
        files = list(self._list_after(self._after))
        if not (targets := {it.path: it for it in (*self._lost, *map(self._target, files))}):
            return []
        with self._alone(), Index() as index:
            there = [path for path, it in targets.items() if self._is_there(it, index)]
            done = {path: DownloadedFile(path=path, is_new=False) for path in there}

            def fetch_rest(some: Iterable[_Target]) -> None:
                wanted = [it for it in some if it.path not in done]
                with suppress(ConflictError):
                    for file in self._fetch(wanted, index, on_progress) if wanted else ():
                        done[file.path] = file

            fetch_rest(targets.values())
            for target in targets.values():  # so that a lost one keeps back no other
                fetch_rest([target])
        # Only now, so that a call after a failure skips none.
        self._after = files[-1].id if files else self._after
        self._lost = [it for it in targets.values() if it.path not in done]
        if self._lost and self._has_stored_its_last():
            more = f" and {len(self._lost) - 1:,} more" if self._lost[1:] else ""
            raise ConflictError(
                f"the file store has lost {self._lost[0].path}{more}; all other outputs are here. "
                f"Render those frames again with `sqi requeue {self._job.id[:8]} --frames`"
            )
        return list(done.values())

    def _has_stored_its_last(self) -> bool:
        has_ended = self._api.get(f"/jobs/{segment(self._job.id)}", Job).status.is_terminal
        return has_ended and not any(self._list_after(self._after))

    def _list_after(self, after: int) -> Iterator[StoredFile]:
        while True:
            query = {"after": after, "limit": MAX_PAGE_ITEMS}
            page = self._api.get(f"/jobs/{segment(self._job.id)}/files", StoredFiles, query).items
            for file in page:
                after = file.id
                yield file
            if len(page) < MAX_PAGE_ITEMS:
                return

    def _target(self, file: StoredFile) -> _Target:
        whole = parts_of(file.path)
        places = self._submission.outputs if self._submission else ()
        own = max((it.folder for it in places if it.holds(whole)), key=len, default=None)
        parts = whole[len(parts_of(own)) :] if own else tuple(file.name.split("/"))
        mark = hash_of(f"{self._job.id} {parts[-1]}".encode())[:16]
        return _Target(
            Folder(Path(own) if own else self._folder),
            parts,
            (*parts[:-1], f".sqi-{mark}.part"),
            tuple(Chunk(*it) for it in file.chunks),
            file.is_executable,
            is_own_path=bool(own),
        )

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """A second download of the job waits, and then finds the files there."""
        lock = filelock.FileLock(user_data_dir() / "downloads" / f"{segment(self._job.id)}.lock")
        with suppress(OSError):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _is_there(self, target: _Target, index: Index) -> bool:
        with _writing(target):
            status = target.folder.status(target.parts)
            if status and stat.S_ISDIR(status.st_mode):
                raise SqiError(f"cannot write {target.path}: a folder has that name; move it")
            size_bytes = sum(it.size_bytes for it in target.chunks)
            if not status or not stat.S_ISREG(status.st_mode) or status.st_size != size_bytes:
                return False
            if known := index.known(str(target.path), status):
                return known.chunks == target.chunks
            with target.folder.open(target.parts) as file:
                is_equal = _count_equal(file, target.chunks) == len(target.chunks)
        if is_equal:
            index.note_download(str(target.path), status, target.chunks)
        return is_equal

    def _fetch(
        self, targets: list[_Target], index: Index, on_progress: Callable[[int, int], None]
    ) -> Iterator[DownloadedFile]:
        for target in targets:
            target.rest = target.chunks
            with _writing(target):
                if target.folder.status(target.partial):
                    with target.folder.open(target.partial) as file:
                        target.rest = target.chunks[_count_equal(file, target.chunks) :]
        _check_room(targets)
        chunks = [chunk for it in targets for chunk in it.rest]
        done_bytes, total_bytes = 0, sum(it.size_bytes for it in chunks)
        path = f"/jobs/{segment(self._job.id)}/chunks"
        with closing(fetch(open_channel(self._api), path, chunks)) as contents:
            for target in targets:
                with _writing(target):
                    target.folder.root.mkdir(parents=True, exist_ok=True)
                    with _open_partial(target) as file:
                        for _ in target.rest:
                            done_bytes += file.write(next(contents))
                            on_progress(done_bytes, total_bytes)
                    downloaded = self._put_in_place(target, index)
                yield downloaded

    def _put_in_place(self, target: _Target, index: Index) -> DownloadedFile:
        folder, aside = target.folder, None
        if (earlier := folder.status(target.parts)) and not self._may_go(target, earlier, index):
            names = (f"{target.parts[-1]}{_SET_ASIDE}{it if it > 1 else ''}" for it in count(1))
            places = ((*target.parts[:-1], name) for name in names)
            aside = next(it for it in places if not folder.status(it))
            folder.rename(target.parts, aside)
        folder.rename(target.partial, target.parts)
        if status := folder.status(target.parts):
            index.note_download(str(target.path), status, target.chunks)
        set_aside = folder.root.joinpath(*aside) if aside else None
        return DownloadedFile(path=target.path, is_new=True, set_aside=set_aside)

    def _may_go(self, target: _Target, status: os.stat_result, index: Index) -> bool:
        """An earlier download may, and what a render on this machine would have replaced."""
        known = index.known(str(target.path), status)
        if known and known.is_download:
            return True
        if not (self._submission and target.is_own_path):
            return False
        # A file that is moved keeps its mtime.
        is_old = max(status.st_mtime, status.st_ctime) <= self._submission.submitted_at
        return is_old and str(target.path) not in self._submission.inputs


def _check_room(targets: list[_Target]) -> None:
    """Better than to fill the disk first. A file that is replaced gives its room back."""
    needed_bytes: Counter[Path] = Counter()
    for target in targets:
        with _writing(target):
            earlier = target.folder.status(target.parts)
        size_bytes = sum(it.size_bytes for it in target.rest)
        needed_bytes[target.folder.root] += size_bytes - (earlier.st_size if earlier else 0)
    for root, size_bytes in needed_bytes.items():
        with suppress(OSError, StopIteration):
            usage = shutil.disk_usage(next(filter(Path.exists, (root, *root.parents))))
            if usage.total and usage.free < size_bytes:  # some network disks tell no size
                raise SqiError(
                    f"the outputs need {file_size(size_bytes)} in {root}, and its disk has room "
                    f"for {file_size(usage.free)}. The farm still has them: free some and {_AGAIN}"
                )


def _count_equal(file: BinaryIO, chunks: tuple[Chunk, ...]) -> int:
    """Of the first chunks."""
    unequal = (at for at, it in enumerate(chunks) if hash_of(file.read(it.size_bytes)) != it.hash)
    return next(unequal, len(chunks))


def _open_partial(target: _Target) -> BinaryIO:
    kept = target.chunks[: len(target.chunks) - len(target.rest)]
    mode = 0o777 if target.is_executable else 0o666
    file = target.folder.create(target.partial, mode, keep=bool(kept))
    file.truncate(file.seek(sum(it.size_bytes for it in kept)))
    return file


@contextmanager
def _writing(target: _Target) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SqiError(
            f"cannot write {target.path}: {error.strerror}. The farm still has it: mend that and "
            f"{_AGAIN}"
        ) from None
