"""Finding what a task has written into its copy, and storing it. This runs in a thread."""

import os
import stat
from collections.abc import Callable
from functools import partial
from itertools import accumulate, takewhile

import msgspec
from msgspec.structs import replace

from sqi.errors import SqiError, StoreFullError
from sqi.files.channel import Channel
from sqi.files.sending import Sender, Source
from sqi.formatting import size_progress
from sqi.model.files.manifest import MAX_OUTPUT_FILES, FileEntry
from sqi.model.files.messages import with_submitters_paths
from sqi.model.files.paths import Parts, is_place, path_of
from sqi.model.job_warnings import tidy
from sqi.model.states import Outcome
from sqi.model.task_report import (
    MAX_OUTPUT_BYTES,
    MAX_WARNINGS,
    ReportedOutput,
    ReportedWarning,
    TaskReport,
)
from sqi.protocol.files import ATTEMPT_PATH, OutputList, Stored
from sqi.protocol.link import Assign, Finished
from sqi.worker.files.copies import Copy, stamp_in_copy
from sqi.worker.files.mapping import on_location, place_in

_FULL_STORE_PAUSE_S = 3.0
_NOT_STORED = "unstored-output"
_DECLARE = "name its folder in a PATH parameter with dataFlow OUT"


class Storing:
    def __init__(
        self, copy: Copy, assign: Assign, channel: Channel, on_status: Callable[[str], None]
    ) -> None:
        assert copy.job.manifest is not None
        self._manifest = copy.job.manifest
        self._copy = copy
        self._assign = assign
        self._channel = channel
        self._on_status = on_status
        self._path = ATTEMPT_PATH.format(attempt_id=assign.attempt_id)

    def run(self, result: Finished) -> Finished:
        """Of a failure only what it announced, since the rest may be half written."""
        copy, report = self._copy, result.report or TaskReport()
        has_succeeded = result.outcome is Outcome.SUCCEEDED
        announced = {it for output in report.outputs if (it := self._place_of(output))}
        found = dict(copy.folder.walk())
        written = {
            parts: status
            for parts, status in found.items()
            if parts in announced
            or (has_succeeded and stamp_in_copy(status) != copy.stamps.get(parts))
        }
        outputs, faults = self._sort_out(written, announced)
        if outputs:
            self._store(outputs)
        if not copy.step_id:  # it was the session's first task
            has_scripts = any(it.definition.get("script") for it in self._assign.plan.environments)
            copy.of_session = found.keys() - announced if has_scripts else set()
        copy.step_id = self._assign.step_id if has_succeeded else ""
        copy.stamps |= {it: stamp_in_copy(found[it]) for it in found.keys() - copy.inputs.keys()}
        if has_succeeded and not report.outputs:
            report = replace(report, outputs=self._as_announced(outputs))
        faults += [
            f"{it.path} was written outside the job's folders, so it stays on the worker"
            for it in report.outputs
            if not (self._place_of(it) or self._is_shared(it.path))
        ]
        warnings = [ReportedWarning(*tidy(_NOT_STORED, it), (None,)) for it in faults[:1]]
        report = replace(report, warnings=(*warnings, *report.warnings)[:MAX_WARNINGS])
        return for_submitter(copy, replace(result, report=report), are_stored=True)

    def _sort_out(
        self, written: dict[Parts, os.stat_result], announced: set[Parts]
    ) -> tuple[dict[Parts, os.stat_result], list[str]]:
        """The outputs, and what is wrong with other files that look like some."""
        only_read = {it.path for it in self._manifest.files if not it.is_writable}
        outputs, faults = {}, []
        for parts, status in written.items():
            path = path_of(parts) if is_place(parts) else ""
            if not (path and any(it.holds(parts) for it in self._manifest.outputs)):
                fault = f"is not where the job's outputs go; {_DECLARE}"
                if parts not in announced:
                    continue  # a temporary file, or a spoiled input
            elif path in only_read:
                fault = "is an input, which no output may replace; give it dataFlow INOUT"
            elif not stat.S_ISREG(status.st_mode):
                fault = "is a link or another special file, which is not stored; write a plain file"
            else:
                outputs[parts] = status
                continue
            if parts in announced:
                raise SqiError(f"{path or parts[-1]} {fault}")
            faults.append(f"{path} {fault}")
        if len(outputs) > MAX_OUTPUT_FILES:
            raise SqiError(f"an attempt stores at most {MAX_OUTPUT_FILES:,}; use smaller tasks")
        return outputs, faults

    def _store(self, outputs: dict[Parts, os.stat_result]) -> None:
        sources = [
            Source(path_of(parts), partial(self._copy.folder.open, parts), status)
            for parts, status in outputs.items()
        ]
        refusal = ""

        def on_progress(done_bytes: int, total_bytes: int) -> None:
            self._on_status(refusal or f"Storing {size_progress(done_bytes, total_bytes)}")

        def commit(files: list[FileEntry]) -> Stored:
            return self._channel.ask(f"{self._path}/outputs", Stored, OutputList(files))

        while True:
            try:
                Sender(self._channel, f"{self._path}/missing", on_progress).store(sources, commit)
                return
            except StoreFullError as error:  # the render is done, and worth waiting with
                refusal = f"Waiting to store the outputs: {error}"
                self._on_status(refusal)
                self._channel.pause(_FULL_STORE_PAUSE_S)

    def _as_announced(self, outputs: dict[Parts, os.stat_result]) -> tuple[ReportedOutput, ...]:
        root, frame = self._copy.folder.root, self._assign.frame
        listed = [
            ReportedOutput(frame, str(root.joinpath(*parts)), outputs[parts].st_size)
            for parts in sorted(outputs)
        ]
        sizes = accumulate(len(msgspec.json.encode(it.path)) for it in listed)
        return tuple(listed[: len(list(takewhile(lambda it: it <= MAX_OUTPUT_BYTES, sizes)))])

    def _place_of(self, output: ReportedOutput) -> Parts | None:
        return place_in(self._copy.folder.root, output.path)

    def _is_shared(self, path: str) -> bool:
        return bool(on_location(path, self._copy.locations))


def for_submitter(copy: Copy, result: Finished, *, are_stored: bool) -> Finished:
    """With the submitter's paths. A retry would skip the frames of outputs that are listed."""
    root, report = copy.folder.root, result.report or TaskReport()
    outputs = []
    for output in report.outputs if are_stored else ():
        parts = place_in(root, output.path)
        outputs.append(
            replace(output, path=path_of(parts)) if parts and is_place(parts) else output
        )
    warnings = [
        replace(it, message=with_submitters_paths(str(root), it.message)) for it in report.warnings
    ]
    return replace(
        result,
        message=with_submitters_paths(str(root), result.message),
        report=TaskReport(tuple(outputs), tuple(warnings)) if outputs or warnings else None,
    )
