"""Making a snapshot of a job's files on the farm."""

import time
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from sqi.client.files.channels import open_channel
from sqi.client.files.gathering import Gathering
from sqi.client.files.index import Index, Submission
from sqi.client.files.references import find_references, plain_values
from sqi.client.template import Template
from sqi.client.transport import Transport, segment
from sqi.errors import StoreFullError
from sqi.files.sending import Sender, Source
from sqi.formatting import file_size
from sqi.integrations.scenes import leaves_frames_to_scene
from sqi.model.files.manifest import FileEntry, check_manifest
from sqi.model.frames.frame_links import split_offsets
from sqi.model.job_options import JobOptions
from sqi.protocol.api import Job, Upload
from sqi.protocol.files import FileStoreState, Stored

_WORTH_A_CHECK_BYTES = 64 * 2**20


def upload_files(
    api: Transport,
    template: Template,
    values: Mapping[str, str],
    options: JobOptions,
    *,
    check_job: Callable[[Mapping[str, str]], object],
    on_progress: Callable[[int, int], None],
) -> tuple[Upload, dict[str, str]]:
    """Also returns the values to submit.

    `check_job` raises for a job that would be refused, which is better known beforehand.
    """
    needed_ids = [*options.depends_on, *(split_offsets(it)[0] for it in options.depends_on_frames)]
    values = plain_values(template, values, _outputs_of(api, needed_ids))
    store = api.get("/file-store", FileStoreState)
    gathered = Gathering(find_references(template, values), store.shared_roots, bool(needed_ids))
    manifest, sources = gathered.manifest(), list(gathered.sources.values())
    check_manifest(replace(manifest, files=tuple(FileEntry(it.path) for it in sources)))
    channel = open_channel(api)

    def commit(files: list[FileEntry]) -> Stored:
        return channel.ask("/snapshots", Stored, replace(manifest, files=tuple(files)))

    with Index() as index:

        def on_read(source: Source) -> None:
            index.note_read(source.path, source.status, source.chunks or ())

        for source in sources:
            if known := index.known(source.path, source.status):
                source.chunks = known.chunks
        unread_bytes = _size_bytes([it for it in sources if it.chunks is None])
        if unread_bytes > _WORTH_A_CHECK_BYTES and not leaves_frames_to_scene(values):
            check_job(values)
        sender = Sender(channel, "/file-store/missing", on_progress, on_read)
        if store.room_bytes is not None and _size_bytes(sources) > store.room_bytes:
            _check_room(store, sender.count_missing(sources, enough_bytes=store.room_bytes + 1))
        snapshot_id = sender.store(sources, commit)
        # An earlier download is not the artist's own work.
        known_inputs = (
            (it, index.known(it, gathered.sources[it].status)) for it in gathered.exposed
        )
        inputs = frozenset(it for it, known in known_inputs if not (known and known.is_download))
        index.note_submission(snapshot_id, Submission(manifest.outputs, inputs, time.time()))
    upload = Upload(
        snapshot_id=snapshot_id,
        file_count=len(sources),
        total_bytes=_size_bytes(sources),
        sent_bytes=sender.sent_bytes,
    )
    return upload, values


def _outputs_of(api: Transport, job_ids: list[str]) -> Iterator[str]:
    """The folders that this machine has named for them."""
    with Index() as index:
        for job_id in job_ids:
            upload = api.get(f"/jobs/{segment(job_id)}", Job).upload
            if upload and (submission := index.submission(upload.snapshot_id)):
                yield from (it.folder for it in submission.outputs)


def _size_bytes(sources: list[Source]) -> int:
    return sum(it.status.st_size for it in sources)


def _check_room(store: FileStoreState, needed_bytes: int) -> None:
    room_bytes, quota_bytes = store.room_bytes or 0, store.quota_bytes
    if needed_bytes <= room_bytes:
        return
    limit, fix = "on its disk", "free some"
    if quota_bytes and store.stored_bytes + room_bytes >= quota_bytes:
        limit, fix = f"within its quota of {file_size(quota_bytes)}", "raise file_store_quota_mb"
    raise StoreFullError(
        f"the farm's file store has room for {file_size(room_bytes)} {limit}, and the job's new "
        f"files are more. Nothing was sent; delete jobs that are no longer needed, or ask an admin "
        f"to {fix}"
    )
