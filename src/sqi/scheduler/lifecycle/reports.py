"""What an attempt has announced, and which frames its retry need not render again."""

from sqi.model.frames.frame_sets import read_frames, spell_frames
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_report import MAX_WRITTEN_RUNS, TaskReport
from sqi.scheduler.effects import SaveReport, SaveRetryState
from sqi.scheduler.entities import Attempt, Step
from sqi.scheduler.state import SchedulerState


def written_frames(attempt: Attempt) -> IndexSet:
    """The frames that earlier attempts at its tasks wrote before they failed."""
    frames = IndexSet()
    if retry_states := attempt.step.retry_states:
        found = filter(None, map(retry_states.get, attempt.task_indices))
        for text in {retry.written_frames for retry in found}:
            frames.update(read_frames(text))
    return frames


def save_report(state: SchedulerState, attempt: Attempt, report: TaskReport | None) -> None:
    """Call it while the ended attempt's tasks still have their retry states."""
    step = attempt.step
    step.has_reports |= report is not None
    if attempt.outcome != Outcome.SUCCEEDED:
        if report is not None:
            state.effects.append(SaveReport(attempt, report, None))
    elif step.has_reports:  # even without a report, it replaces an earlier one
        skippable = str(written_frames(attempt))
        state.effects.append(SaveReport(attempt, report or TaskReport(), skippable))


def remember_written_frames(state: SchedulerState, attempt: Attempt, report: TaskReport) -> None:
    """Call it once the tasks that will be retried have their retry states."""
    if not (written := report.written_frames()):
        return
    text = spell_frames(written | written_frames(attempt), MAX_WRITTEN_RUNS)
    for task_index in attempt.task_indices:
        if retry := attempt.step.retry_states.get(task_index):
            retry.written_frames = text
            state.effects.append(SaveRetryState(attempt.step, task_index))


def forget_written_frames(state: SchedulerState, step: Step, tasks: IndexSet) -> None:
    for task_index, retry in step.retry_states.items():
        if retry.written_frames and task_index in tasks:
            retry.written_frames = ""
            state.effects.append(SaveRetryState(step, task_index))
