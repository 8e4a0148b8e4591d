"""Gets an attempt's log, previews and result to the server, in that order.

None of it holds up the next task. A short task that prints nothing needs no upload, and is reported
without an asyncio task or a timer of its own.
"""

import asyncio
import logging
import os
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sqi.model.task_report import ReportedWarning, TaskReport
from sqi.protocol.link import SHORTEST_LOG_PAUSE_S, Finished, WorkerMessage
from sqi.worker.attempt import Attempt
from sqi.worker.execution.runner.messages import FAILED_EXIT
from sqi.worker.journal import Journal
from sqi.worker.logs import LogUploader, wait_at_most
from sqi.worker.preview_upload import Previewer, PreviewWatch
from sqi.worker.previews.limits import MAX_DELAY_S

logger = logging.getLogger(__name__)

_INTERRUPTED_PREVIEW_TIMEOUT_S = 1.0
_PROGRESS_DELAY_S = 0.02  # a very short task's result may share the frame
# While a slot holds this many attempts, its results may wait to share a frame, and so a commit.
_AMPLE_HELD_COUNT = 4
_RESULT_DELAY_S = 0.01


class Delivery:
    def __init__(
        self,
        journal: Journal,
        uploader: LogUploader,
        previewer: Previewer,
        send: Callable[[WorkerMessage, float], None],
        on_log_complete: Callable[[Attempt], None],
    ) -> None:
        self._journal = journal
        self._uploader = uploader
        self._previewer = previewer
        self._send = send
        self._on_log_complete = on_log_complete

    def follow(self, attempt: Attempt) -> None:
        """Upload its output as it comes."""
        attempt.upload = attempt.upload or asyncio.create_task(self._deliver(attempt))

    def finish(self, attempt: Attempt) -> None:
        assert attempt.result is not None
        attempt.has_ended.set()
        if attempt.upload or attempt.result.session_is_open or _has_output(attempt):
            self.follow(attempt)
        else:
            attempt.is_uploaded = True
            self.report(attempt)

    def tell(self, attempt: Attempt) -> None:
        """Send what the server should know of the attempt by now."""
        if attempt.is_muted:
            return
        if attempt.result is None:
            if attempt.progress:
                self._send(attempt.progress, _PROGRESS_DELAY_S)
        elif attempt.is_uploaded and not attempt.is_acknowledged:
            self._send(attempt.result, _RESULT_DELAY_S if _has_work_in_hand(attempt) else 0)

    def report(self, attempt: Attempt) -> None:
        """Tell of the attempt, and of those behind it that waited for this."""
        self.tell(attempt)
        while (follower := attempt.follower) and follower.is_muted and has_given_way(attempt):
            attempt, follower.is_muted = follower, False
            self.tell(attempt)

    async def _upload_output(self, attempt: Attempt) -> int | None:
        """Upload the log and previews until the task ends. Returns as `LogUploader.upload`."""
        # So that a short task's log goes in one piece.
        await wait_at_most(attempt.has_ended, SHORTEST_LOG_PAUSE_S)
        previews = PreviewWatch(self._previewer, attempt.id, attempt.spool)
        upload = partial(
            self._uploader.upload,
            *(attempt.id, attempt.spool, attempt.has_ended, attempt.is_log_wanted),
        )
        try:
            offset = await upload(on_read=previews.read_to)
            await attempt.has_ended.wait()
            timeout_s = _INTERRUPTED_PREVIEW_TIMEOUT_S if attempt.interruption else MAX_DELAY_S
            if offset is not None and (note := await previews.finish(timeout_s)):
                self._journal.add_note(attempt.id, note)
                offset = await upload(offset)
            return offset
        finally:
            previews.cancel()

    async def _deliver(self, attempt: Attempt) -> None:
        offset = await self._upload_output(attempt)
        assert attempt.result is not None
        is_open = attempt.result.session_is_open
        if not is_open or not attempt.has_left_session.is_set():
            attempt.is_uploaded = True
            self.report(attempt)
        if not is_open:
            return
        if offset is not None:
            await self._uploader.upload(
                attempt.id, attempt.spool, attempt.has_left_session, attempt.is_log_wanted, offset
            )
        await attempt.has_left_session.wait()
        attempt.result = replace(attempt.result, session_is_open=False)
        attempt.is_uploaded = True
        if error := attempt.session_error:
            logger.warning("%s: %s", attempt.label, error)
            attempt.result = with_failed_exit(attempt.result, error)
            self._journal.record_result(attempt.result)
        self.report(attempt)
        self._on_log_complete(attempt)


def with_failed_exit(result: Finished, error: str) -> Finished:
    report = result.report or TaskReport()
    warnings = (*report.warnings, ReportedWarning(FAILED_EXIT, error, (None,)))
    return replace(result, message=error, report=replace(report, warnings=warnings))


def _has_output(attempt: Attempt) -> bool:
    try:
        return os.stat(attempt.spool).st_size > 0
    except OSError:  # a runner makes the spool only when there is something to write
        return False


def _has_work_in_hand(attempt: Attempt) -> bool:
    held_count, behind = 0, attempt.follower
    while behind and held_count < _AMPLE_HELD_COUNT:
        held_count += behind.is_held
        behind = behind.follower
    return held_count == _AMPLE_HELD_COUNT


def has_given_way(attempt: Attempt) -> bool:
    """Whether the server has been sent all that it needs to let the attempt's follower run."""
    if attempt.is_acknowledged:
        return True
    result = attempt.result
    is_sent = attempt.is_uploaded and not attempt.is_muted
    return is_sent and result is not None and not result.session_is_open
