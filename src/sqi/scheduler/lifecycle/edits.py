"""Changing a job that has been submitted. A refusal is raised before anything has changed."""

from sqi.errors import ConflictError
from sqi.model.states import JobStatus
from sqi.scheduler import events
from sqi.scheduler.effects import SaveStep
from sqi.scheduler.lifecycle.jobs import refuse_if_ended
from sqi.scheduler.lifecycle.status import job_status, save_job, set_job_status
from sqi.scheduler.placement.ordering import update_queue_position
from sqi.scheduler.state import SchedulerState


def on_job_changed(state: SchedulerState, event: events.JobChanged, now: float) -> None:
    job = state.job(event.job_id)
    refuse_if_ended(job, "changed")
    patch = event.patch
    if patch.paused is not None:
        if patch.paused == (job.status == JobStatus.PAUSED):
            raise ConflictError(f"job {job.id} is {'already' if patch.paused else 'not'} paused")
        if job.park_reason:
            job.failed_attempts = 0
        for step in (it for it in job.steps if it.backoff_count and not patch.paused):
            step.backoff_count = 0
            state.effects.append(SaveStep(step))
        set_job_status(state, job, job_status(job, paused=patch.paused), now)
    job.options = patch.apply_to(job.options)
    save_job(state, job, now)
    for step in job.steps:
        update_queue_position(state, step)
