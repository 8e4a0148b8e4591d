"""The client's methods for stored outputs. What they need loads on demand."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from sqi.client.jobs import JobCalls
from sqi.protocol.api import Job
from sqi.protocol.files import DownloadedFile, FileStoreState

if TYPE_CHECKING:
    from sqi.client.files.downloading import Download


class FileCalls(JobCalls):
    def download(
        self,
        job_id: str,
        to: str | os.PathLike[str] | None = None,
        *,
        wait: bool = False,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> list[DownloadedFile]:
        """Fetches the outputs of an uploaded job that this machine lacks, and lists them all.

        With `wait` it writes each as it is stored, until the job has ended. `on_progress` gets
        the bytes done and their total.
        """
        job = self.job(job_id)
        download = self._begin_download(job, to)
        files: dict[object, DownloadedFile] = {}
        for _ in self.watch(job.id) if wait else [job]:
            files |= {it.path: it for it in download.fetch_new(on_progress or (lambda *_: None))}
        return list(files.values())

    def file_store(self) -> FileStoreState:
        return self._api.get("/file-store", FileStoreState)

    def _begin_download(self, job: Job, to: str | os.PathLike[str] | None) -> "Download":
        from sqi.client.files.downloading import Download

        return Download(self._api, job, to)
