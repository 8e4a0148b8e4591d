"""What must hold of a farm after every batch, worked out again from first principles."""

from collections import Counter

from sqi.model.matching import find_mismatches
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, StepStatus


def check_invariants(farm, now):
    for job in farm.jobs.values():
        for step in job.steps:
            check_no_task_is_lost(farm, step)
        ended = all(step.ended_count == step.task_count for step in job.steps)
        assert job.status.is_terminal == ended
    for worker in farm.workers.values():
        check_not_oversubscribed(worker)
        check_not_idle_without_reason(farm, worker)


def check_no_task_is_lost(farm, step):
    running = IndexSet.of(*step.running) - step.canceled
    places = [step.succeeded, step.failed, step.canceled, step.waiting, step.delayed, running]
    assert sum(map(len, places)) == step.task_count
    everywhere = IndexSet(run for place in places for run in place.runs())
    assert everywhere == IndexSet([range(step.task_count)])
    for attempt in step.running.values():
        assert farm.workers[attempt.worker_id].attempts[attempt.id] is attempt
        assert attempt.outcome is None
    timed = {task for _, task in farm.timers}
    assert all(step.task_key(index) in timed for index in step.delayed)
    if step.status == StepStatus.PENDING:
        assert not any(step.job.steps[order].status.is_terminal for order in unmet(step))


def unmet(step):
    return [it for it in step.depends_on if step.job.steps[it].status != StepStatus.COMPLETED]


def reserved_on(worker):
    total = Counter()
    for attempt in worker.attempts.values():
        total.update(attempt.allotment.reserved)
    return total


def check_not_oversubscribed(worker):
    for name, amount in reserved_on(worker).items():
        assert amount <= worker.offer.amounts[name] + 1e-6, (worker.id, name)
    gpu_ids = [it for attempt in worker.attempts.values() for it in attempt.allotment.gpu_ids]
    assert len(gpu_ids) == len(set(gpu_ids))


def check_not_idle_without_reason(farm, worker):
    if worker.attempts or not worker.takes_work or worker.stray_attempt_ids:
        return
    for job in farm.jobs.values():
        for step in job.steps:
            if job.status == JobStatus.PAUSED or unmet(step):
                continue
            if step.waiting and not find_mismatches(step.requirements, worker.offer):
                for index in step.waiting:
                    assert worker.id in step.setbacks[index].failed_on, (worker.id, job.id)
