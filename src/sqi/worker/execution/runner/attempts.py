"""Runs an attempt in a new or a kept session, and decides what its ending means."""

import sys
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from sqi.model.paths import Place, find_unmapped, path_values
from sqi.model.states import Outcome
from sqi.model.task_report import ReportedWarning, TaskReport
from sqi.protocol.link import Assign, Finished
from sqi.worker.execution.runner.actions import ActionResult, Machine, RunRequest, one_line
from sqi.worker.execution.runner.blame import Blame
from sqi.worker.execution.runner.messages import (
    FAILED_EXIT,
    LOG_DELETED,
    Hindered,
    SessionClosed,
    SessionKept,
)
from sqi.worker.execution.runner.session import StepSession
from sqi.worker.execution.runner.task_log import TaskLog

_SYSTEM = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


class Attempts:
    """A runner's attempts, one after another. The supervisor decides which reuses a session."""

    def __init__(self, machine: Machine, temporary_root: Path) -> None:
        self._machine = machine
        self._temporary_root = temporary_root
        self._blame = Blame(machine.tree.sessions_dir, temporary_root)
        self._kept: StepSession | None = None

    def run(self, request: RunRequest, log: TaskLog) -> Finished | Hindered | SessionKept:
        assign = request.command.assign
        if request.command.note:
            log.note(request.command.note)
        if cause := _unmapped_path(assign, is_new_session=self._kept is None):
            log.note(cause)
            self.close_session(request, log)
            return Finished(assign.attempt_id, Outcome.FAILED, message=cause)
        if self._kept and not self._kept.is_reusable:  # its folder has been deleted meanwhile
            self.close_session(request, log)
        kept, self._kept = self._kept, None
        self._blame.begin()
        try:
            session = kept or StepSession(request.command, self._machine, self._temporary_root, log)
        except (OSError, ValueError) as error:
            cause = one_line(f"cannot open a session on this worker: {error}")
            if isinstance(error, OSError):
                return Hindered(Finished(assign.attempt_id, Outcome.RETURNED, message=cause))
            log.note(cause)
            return Finished(assign.attempt_id, Outcome.FAILED, message=cause)
        session.output.begin_attempt(log, assign.frame)
        self._machine.meter.begin()
        result = (None if kept else session.enter(request)) or session.run_task(request)
        return self._conclude(request, session, result)

    def close_session(self, request: RunRequest, log: TaskLog) -> SessionClosed:
        session, self._kept = self._kept, None
        if session is None:
            return SessionClosed()
        session.output.log = log
        return SessionClosed(session.close(request))

    def _conclude(
        self, request: RunRequest, session: StepSession, result: ActionResult
    ) -> Finished | Hindered | SessionKept:
        output = session.output
        measured = self._machine.meter.end(None if result.is_stopped else result.exit_code)
        has_succeeded = result.outcome is Outcome.SUCCEEDED
        is_kept = has_succeeded and session.is_reusable and not request.cancel
        is_log_lost = has_succeeded and output.log.is_deleted(request.command.log_path)
        finished = Finished(
            request.command.assign.attempt_id,
            result.outcome,
            result.exit_code,
            LOG_DELETED if is_log_lost else result.cause,
            session_is_open=is_kept and session.needs_exit,
            report=output.announcements.report(),
            is_stalled=result.is_stalled,
            usage=measured.usage if request.has_started else None,
        )
        if is_kept:
            self._kept = session
            return SessionKept(finished)
        verdict = None
        if result.outcome is Outcome.FAILED and not measured.out_of_memory_cause:
            verdict = self._blame.judge(
                result.cause,
                is_hindered=result.is_hindered,
                has_started=request.has_started,
                temporary_dir=session.temporary_dir,
                log_bytes=output.log.written_bytes,
            )
        if verdict:
            outcome, cause = verdict
            finished = replace(finished, outcome=outcome, message=one_line(cause), is_stalled=False)
        elif result.outcome is Outcome.FAILED and (cause := measured.out_of_memory_cause):
            output.log.note(cause)
            if output.state.fail_message:
                cause = one_line(f"{cause} ({result.cause})")
            finished = replace(finished, message=cause, is_out_of_memory=True)
        elif result.is_deferrable and (line := output.retry_watch.line) is not None:
            finished = replace(finished, outcome=Outcome.DEFERRED, message=one_line(line))
            output.log.note(f"a retry pattern matched, so the task waits: {result.cause}")
        # A failed clean-up is reported, but does not undo a task whose work is done.
        if exit_error := session.close(request):
            report = finished.report or TaskReport()
            warnings = (*report.warnings, ReportedWarning(FAILED_EXIT, exit_error, (None,)))
            report = replace(report, warnings=warnings)
            finished = replace(finished, message=finished.message or exit_error, report=report)
        return Hindered(finished) if verdict else finished


def _unmapped_path(assign: Assign, is_new_session: bool) -> str:
    of_job = path_values(assign.plan.job_parameters if is_new_session else {})
    paths = list(chain(of_job, path_values(assign.task_parameters)))
    unmapped = find_unmapped(paths, assign.path_rules, Place("", _SYSTEM).form) if paths else None
    return one_line(unmapped.describe("this worker", _SYSTEM)) if unmapped else ""
