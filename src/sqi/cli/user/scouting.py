"""A job's scout frames, what they predict, and how to approve them."""

from sqi.cli.user import wording
from sqi.formatting import counted, frame_noun, some_of
from sqi.model.states import TaskStatus
from sqi.protocol.api import JobDetail, Scouting, ScoutTask

_SCOUTS_SHOWN = 20


def scouting_lines(job: JobDetail) -> list[str]:
    lines, short_id = [], wording.short_id(job.id)
    if scouting := job.scouting:
        # In a long list, those that failed must not be the ones that are cut.
        tasks = sorted(scouting.tasks, key=lambda it: it.status is not TaskStatus.FAILED)
        shown = {it.task_id for it in tasks[:_SCOUTS_SHOWN]}
        for task in scouting.tasks:
            if task.task_id in shown:
                lines += [_describe_scout(task), *(f"  {path}" for path in task.output_paths)]
        if len(tasks) > len(shown):
            lines.append(f"and more: sqi tasks {short_id}")
        if not job.status.is_terminal:
            lines += _prediction(scouting)
        if any(task.preview_ids for task in tasks):
            lines.append(f"`sqi ui {short_id}` shows the pictures.")
    if job.awaits_approval:
        lines.append(
            f"`sqi resume {short_id}` approves the job. `sqi edit` changes it first, "
            "and `sqi cancel` drops it."
        )
    return lines


def _describe_scout(task: ScoutTask) -> str:
    noun = frame_noun(task.frames)
    what = f"{noun} {task.frames}" if task.frames else f"task {wording.short_id(task.task_id)}"
    took = "" if task.seconds is None else f" in {wording.span(task.seconds)}"
    log = f"; `sqi logs {wording.short_id(task.task_id)}` says why"
    return (
        f"{task.step}, {what}: {task.status}{took}{log if task.status is TaskStatus.FAILED else ''}"
    )


def _prediction(scouting: Scouting) -> list[str]:
    if scouting.predicted_seconds is None or not scouting.remaining_task_count:
        return []
    tasks = counted(scouting.remaining_task_count, "more task")
    time = (
        f"{wording.span(scouting.predicted_seconds)} on {counted(scouting.worker_count, 'worker')}"
    )
    cost = ""
    if (hours := scouting.predicted_core_hours) is not None:
        cost = f", {hours:,.1f} core-hours" if hours >= 1 else f", {hours:.2g} core-hours"
    lines = [f"Predicted for {tasks}: {time}{cost}."]
    if scouting.unmeasured_steps:
        lines.append(f"That leaves out what has not run yet: {some_of(scouting.unmeasured_steps)}.")
    return lines
