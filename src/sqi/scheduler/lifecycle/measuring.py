"""Learning from attempts what a step needs, and putting that into its requirements.

A worker must have the least that any of the latest few attempts needed. So a heavy frame among
light ones keeps the step from no worker, and a worker that has just succeeded always has enough.
"""

import math

from msgspec.structs import replace

from sqi.model.job_options import AUTO
from sqi.model.matching.matching import gpus_wanted
from sqi.model.matching.requirements import MEMORY_MIB, VCPU, AmountNeed, Requirements, Sharing
from sqi.model.states import Outcome
from sqi.model.step_usage import MemoryNeed, StepUsage, more_than, rounded_down
from sqi.scheduler.effects import SaveRetryState, SaveStep
from sqi.scheduler.entities import Attempt, Job, Step, Worker
from sqi.scheduler.placement.ordering import leave_queue, mark_dirty_for, update_queue_position
from sqi.scheduler.placement.paths import workers_for
from sqi.scheduler.state import SchedulerState

_RECENT_COUNT = 3
_SMALLEST_NEED_MB = 64  # any worker has this, so a smaller figure would only split step classes
_WORTH_RAISING = 1.25
_LIGHT_TASKS_PER_GROWTH = 3  # that must succeed in a row before a share shrinks
_HEADROOM = 1.15  # of a share, over the highest peak
_IDLE_PART_OF_A_CORE = 0.35  # helper threads add this much to a task that keeps one core busy
_MOST_TASKS_PER_GPU = 2  # the second fills the gaps of the first; a third only waits
# A task that takes this many times the CPU of those measured is of another kind, as when those
# were frames that existed already.
_ANOTHER_KIND = 10
_LEAST_CPU_S = 0.1


def requirements_of(step: Step) -> Requirements:
    """Those of its template, with what was measured and what its job says about sharing."""
    stated = _stated(step.requirements)
    amounts, least_mb = stated.amounts, step.measured.memory.least_mb
    if least_mb > stated.minimum(MEMORY_MIB):
        amounts += (AmountNeed(MEMORY_MIB, float(least_mb), is_measured=True),)
    return replace(stated, amounts=amounts, sharing=_sharing(step, stated))


def learn_from(state: SchedulerState, attempt: Attempt, now: float) -> None:
    """For every attempt that has ended. The caller updates the step's status, which saves it."""
    step, worker = attempt.step, state.workers[attempt.worker_id]
    worker.last_attempt_ended_at = now
    if attempt.outcome is not Outcome.SUCCEEDED or attempt.revision != step.job.revision:
        return
    if (peak_mb := attempt.peak_memory_mb) is None:
        return
    # Pages that processes share, or that were swapped out, may add up to more than there is.
    needed_mb = min(peak_mb, worker.memory_mb)
    memory = before = step.measured.memory
    if memory.fatal_peaks_mb:
        if worker.memory_mb < more_than(memory.exhausted_mb):
            fatal_mb = tuple(it for it in memory.fatal_peaks_mb if it >= peak_mb)
            memory = replace(memory, fatal_peaks_mb=fatal_mb)
        elif _would_have_been_killed(state, memory, needed_mb):
            needed_mb = more_than(memory.exhausted_mb)
    if needed_mb >= _SMALLEST_NEED_MB or before.recent_mb[-1:] != (0,):
        memory = _with_sample(replace(memory, may_vary=True), needed_mb)
    if memory.share_mb:
        memory = _with_share_used(state, step, memory, peak_mb)
    if memory is not before:
        step.measured = replace(step.measured, memory=memory)
    if step.job.options.tasks_per_worker == AUTO:
        _set_measured(state, step, _with_use(step.measured, attempt, worker))
    elif (memory.least_mb, memory.share_mb) != (before.least_mb, before.share_mb):
        _set_measured(state, step, step.measured)


def learn_from_exhaustion(state: SchedulerState, attempt: Attempt) -> int:
    """The attempt ran out of memory. Returns how much it had, or 0 if that is not known."""
    step, worker = attempt.step, state.workers[attempt.worker_id]
    had_mb = _memory_at_disposal(attempt, worker)
    if not had_mb or attempt.revision != step.job.revision:
        return 0
    memory, needed_mb = step.measured.memory, more_than(had_mb)
    share_mb = max(memory.share_mb, needed_mb, rounded_down(2 * _share_of(attempt, worker)))
    growth_count = memory.growth_count + (share_mb > memory.share_mb)
    memory = replace(_without_light_tasks(memory), share_mb=share_mb, growth_count=growth_count)
    if had_mb >= worker.memory_mb:
        fatal_mb = (*memory.fatal_peaks_mb, attempt.peak_memory_mb or had_mb)[-_RECENT_COUNT:]
        exhausted_mb = max(memory.exhausted_mb, had_mb)
        memory = replace(memory, exhausted_mb=exhausted_mb, fatal_peaks_mb=fatal_mb)
        raised = _with_sample(memory, needed_mb)
        is_due = _may_hold_the_rest_back(state, step, raised)
        memory = raised if is_due else replace(raised, least_mb=memory.least_mb)
    _set_measured(state, step, replace(step.measured, memory=memory))
    return had_mb


def lacking_memory_count(state: SchedulerState, step: Step) -> int:
    """The tasks that wait because of what was measured, and that a retry would set free."""
    if step.measured.memory.least_mb and not any(workers_for(state, step)):
        return len(step.waiting) + len(step.delayed)
    return len(step.exhausted_tasks()) if step.measured.memory.share_mb else 0


def forget_memory_needs(state: SchedulerState, job: Job) -> int:
    """Somebody wants another try. Returns how many tasks were waiting for more memory."""
    count = 0
    for step in job.steps:
        memory = step.measured.memory
        if not (memory.least_mb or memory.share_mb):
            continue
        count += lacking_memory_count(state, step)
        _forget_exhaustion(state, step)
        _set_measured(state, step, replace(step.measured, memory=MemoryNeed(may_vary=True)))
        state.effects.append(SaveStep(step))
        update_queue_position(state, step)
        mark_dirty_for(state, step)
    return count


def follow_edit(state: SchedulerState, job: Job, *, has_new_values: bool) -> None:
    """The caller updates the steps' places in the queue."""
    for step in job.steps:
        before = step.measured, step.requirements
        if has_new_values:
            _forget_exhaustion(state, step)
            step.warm_worker_ids = frozenset()
        _set_measured(state, step, StepUsage() if has_new_values else step.measured)
        if (step.measured, step.requirements) != before:
            state.effects.append(SaveStep(step))


def _may_hold_the_rest_back(state: SchedulerState, step: Step, memory: MemoryNeed) -> bool:
    """The other tasks may be lighter. The less is known of them, the shorter their wait must be."""
    larger = (it for it in workers_for(state, step) if it.memory_mb >= memory.least_mb)
    if len(memory.recent_mb) == 1:
        return any(not it.attempts or it.id in step.job.attempts_by_worker for it in larger)
    return any(larger) or (len(memory.recent_mb) == _RECENT_COUNT and not memory.may_vary)


def _would_have_been_killed(state: SchedulerState, memory: MemoryNeed, peak_mb: int) -> bool:
    """On a worker that has less to give than it reports. One kill does not speak for many."""
    if not max(memory.fatal_peaks_mb) < peak_mb <= memory.exhausted_mb:
        return False
    barred_mb = range(peak_mb, more_than(memory.exhausted_mb))
    barred_count = sum(it.memory_mb in barred_mb for it in state.workers.values())
    return len(memory.fatal_peaks_mb) >= min(barred_count, _RECENT_COUNT)


def _memory_at_disposal(attempt: Attempt, worker: Worker) -> int:
    """Shares are not enforced, so a task that had the worker to itself had all of it."""
    used_mb = max(_share_of(attempt, worker), attempt.peak_memory_mb or 0)
    was_alone = not worker.attempts and worker.last_attempt_ended_at <= attempt.started_at
    if was_alone or more_than(used_mb) > worker.memory_mb:
        return worker.memory_mb or used_mb
    return used_mb


def _share_of(attempt: Attempt, worker: Worker) -> int:
    """The memory that was meant for the attempt: what it reserved, or else its part of the CPUs."""
    reserved, amounts = attempt.allotment.reserved, worker.offer.amounts
    by_cpus = worker.memory_mb * min(1.0, reserved[VCPU] / amounts[VCPU])
    return math.floor(max(by_cpus, reserved.get(MEMORY_MIB, 0.0)))


def _set_measured(state: SchedulerState, step: Step, measured: StepUsage) -> None:
    step.measured = measured
    if (requirements := requirements_of(step)) != step.requirements:
        leave_queue(state, step)  # it is found there by its requirements
        step.requirements = requirements


def _stated(requirements: Requirements) -> Requirements:
    amounts = tuple(it for it in requirements.amounts if not it.is_measured)
    return replace(requirements, amounts=amounts, sharing=None)


def _sharing(step: Step, stated: Requirements) -> Sharing | None:
    measured, wanted = step.measured, step.job.options.tasks_per_worker
    share_mb = measured.memory.share_mb
    if stated.amount(VCPU):
        return Sharing(memory_mb=share_mb) if share_mb else None
    if wanted != AUTO:
        count = int(wanted or 1)
        return Sharing(task_count=count, memory_mb=share_mb) if count > 1 else None
    if not measured.leaves_cores_idle:
        return None
    gpu_mb = measured.peak_gpu_memory_mb
    # A GPU whose use nobody can see is not shared.
    tasks_per_gpu = _MOST_TASKS_PER_GPU if gpu_mb else 1 if gpus_wanted(stated) else 0
    return Sharing(
        core_count=measured.core_count,
        memory_mb=max(share_mb, _with_headroom(measured.peak_memory_mb)),
        gpu_memory_mb=_with_headroom(gpu_mb) if gpu_mb else 0,
        tasks_per_gpu=tasks_per_gpu,
    )


def _with_sample(memory: MemoryNeed, needed_mb: int) -> MemoryNeed:
    """The figure falls at once, but rises only by a good deal, so a step seldom changes lanes."""
    sample_mb = needed_mb if needed_mb >= _SMALLEST_NEED_MB else 0
    recent_mb = (*memory.recent_mb, sample_mb)[-_RECENT_COUNT:]
    lowest_mb, least_mb = min(recent_mb), memory.least_mb
    figure_mb = rounded_down(lowest_mb)
    if is_past_exhausted := 0 < memory.exhausted_mb < lowest_mb:
        # Rounding must not let the worker back in that has proved too small.
        figure_mb = max(figure_mb, min(lowest_mb, more_than(memory.exhausted_mb)))
    if (
        lowest_mb < least_mb
        or figure_mb >= least_mb * _WORTH_RAISING
        or (is_past_exhausted and least_mb <= memory.exhausted_mb)
    ):
        least_mb = figure_mb
    return replace(memory, recent_mb=recent_mb, least_mb=least_mb)


def _with_share_used(
    state: SchedulerState, step: Step, memory: MemoryNeed, peak_mb: int
) -> MemoryNeed:
    """A share shrinks once the heavy tasks are over, and later each time that they came back."""
    peak_mb = max(peak_mb, memory.light_peak_mb)
    enough_mb, count = _with_headroom(peak_mb), memory.light_count + 1
    if 2 * enough_mb > memory.share_mb:
        return _without_light_tasks(memory)
    if count < _LIGHT_TASKS_PER_GROWTH * memory.growth_count:
        return replace(memory, light_count=count, light_peak_mb=peak_mb)
    if exhausted := step.exhausted_tasks():
        least_mb = more_than(min(exhausted.values()))
        if any(it.memory_mb >= least_mb for it in workers_for(state, step)):
            return _without_light_tasks(memory)  # it is about to run, and needs the large share
    return replace(_without_light_tasks(memory), share_mb=enough_mb)


def _without_light_tasks(memory: MemoryNeed) -> MemoryNeed:
    return replace(memory, light_count=0, light_peak_mb=0)


def _with_headroom(peak_mb: int) -> int:
    return more_than(max(peak_mb * _HEADROOM, 1))


def _with_use(measured: StepUsage, attempt: Attempt, worker: Worker) -> StepUsage:
    """Only a task with a whole worker shows how many cores it would use."""
    step, cpu_s = attempt.step, attempt.cpu_seconds or 0.0
    gpu_peaks = (measured.peak_gpu_memory_mb, attempt.peak_gpu_memory_mb)
    measured = replace(
        measured,
        peak_memory_mb=max(measured.peak_memory_mb, attempt.peak_memory_mb or 0),
        peak_gpu_memory_mb=max((it for it in gpu_peaks if it is not None), default=None),
    )
    if not attempt.allotment.whole_worker:
        if cpu_s <= _ANOTHER_KIND * max(measured.cpu_seconds, _LEAST_CPU_S):
            return measured
        step.warm_worker_ids = frozenset()
        return replace(measured, cpu_seconds=cpu_s, leaves_cores_idle=False)
    measured = replace(measured, cpu_seconds=max(measured.cpu_seconds, cpu_s))
    if worker.id not in step.warm_worker_ids:  # its first task loads the scene, mostly on one core
        step.warm_worker_ids |= {worker.id}
        return measured
    # Other programs may have had the cores that it would have used.
    wanted_s = cpu_s + attempt.cpu_wait_seconds
    busy = wanted_s / attempt.run_seconds if attempt.run_seconds else 0.0
    cpu_count = attempt.allotment.cpu_count
    core_count = max(1, measured.core_count, math.ceil(min(busy - _IDLE_PART_OF_A_CORE, cpu_count)))
    # One that fills more than half of this worker might fill any other too.
    leaves_cores_idle = measured.leaves_cores_idle or 2 * core_count <= cpu_count
    return replace(measured, core_count=core_count, leaves_cores_idle=leaves_cores_idle)


def _forget_exhaustion(state: SchedulerState, step: Step) -> None:
    for task_index, retry in step.retry_states.items():
        if retry.exhausted_memory_mb:
            retry.exhausted_memory_mb, retry.failures = 0, ()  # like any retry, it counts afresh
            state.effects.append(SaveRetryState(step, task_index))
