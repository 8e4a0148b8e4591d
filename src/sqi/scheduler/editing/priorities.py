"""What an edit may do to a job's priority and queue, which depends on who makes it."""

from typing import NamedTuple

from sqi.errors import ForbiddenError
from sqi.model.catalog import Queue
from sqi.model.queue_rules import check_entry, priority_in
from sqi.scheduler.entities import Job
from sqi.scheduler.events import JobChanged
from sqi.scheduler.state import SchedulerState


class Standing(NamedTuple):
    priority: int
    set_by: str | None


def standing_after(
    state: SchedulerState, job: Job, event: JobChanged, new_queue: Queue | None
) -> Standing:
    """Raises ForbiddenError. What the edit leaves alone stays, even above a cap."""
    patch, editor = event.patch, event.editor
    is_chosen, is_unset = "priority" in patch.options, "priority" in patch.unset
    priority = patch.apply_to(job.options).priority
    if new_queue:
        check_entry(new_queue, editor)
    is_given = is_unset or priority != job.options.priority
    if is_given and job.priority_set_by and not editor.steers:
        raise _pinned(job, "priority", "change it")
    queue = new_queue or state.catalog.find(Queue, job.queue_id)
    if queue and (is_given or (new_queue and not editor.steers)):
        priority = priority_in(queue, editor, priority, is_chosen=is_chosen)
    if is_unset and job.priority_set_by:
        return Standing(priority, None)
    # A queue's priority comes before the job's, so a move can undo as much.
    queue_priority = new_queue.priority if new_queue else job.queue_priority
    if (queue_priority, priority) == job.effective_priority:
        return Standing(priority, job.priority_set_by)
    if job.priority_set_by and not editor.steers:
        raise _pinned(job, "queue", "move it to a queue where it would have another")
    pins = job.priority_set_by or (editor.pins_priority and editor.name != job.owner)
    return Standing(priority, editor.name if pins else None)


def _pinned(job: Job, place: str, deed: str) -> ForbiddenError:
    return ForbiddenError(
        f"{place}: {job.priority_set_by} has set this job's priority, so only a wrangler or an "
        f"admin can {deed}; ask one of them"
    )
