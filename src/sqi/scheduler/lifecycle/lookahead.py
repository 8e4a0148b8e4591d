"""Sending a worker its next short task early, so that the slot stays full through the commit.

No handler needs to know of this. At the end of each batch, `review` withdraws the held attempts
that the batch has put in doubt, and `top_up` judges each slot in which a task has just started.

A step has held attempts only while it is in the queue with further tasks. So an idle worker always
finds one of those, and whatever takes a step out of the queue also withdraws its held attempts.
"""

from collections.abc import Iterable, Iterator

from sqi.model.matching.capacity import Allotment, Usage, allot
from sqi.scheduler import effects, events
from sqi.scheduler.entities import Attempt, Step, Worker
from sqi.scheduler.lifecycle.attempts import new_attempt
from sqi.scheduler.lifecycle.held_attempts import held_on, is_wanted, withdraw
from sqi.scheduler.placement.checks import first_task_for
from sqi.scheduler.placement.index import dispatch_key
from sqi.scheduler.placement.ordering import is_ranked_for_scouts, update_queue_position
from sqi.scheduler.placement.outlook import step_after
from sqi.scheduler.placement.queues import full_group
from sqi.scheduler.placement.scouts import is_holding
from sqi.scheduler.state import SchedulerState

SHORT_TASK_S = 5.0  # after a longer one, the wait for a commit does not matter
LONGEST_HOLD_S = 2 * SHORT_TASK_S
# Tasks that are quicker than a commit need several in hand. Together they take no longer than this.
_WORK_IN_HAND_S = 0.1
MOST_HELD_PER_SLOT = 8


def follow_request(state: SchedulerState, event: events.Event[object]) -> None:
    """Settings are seldom changed, so nothing is kept that was given out under the earlier ones."""
    if isinstance(event, events.RecordSaved | events.RecordDeleted):
        _withdraw(state, (it for its in state.held_attempts.values() for it in its))
    elif isinstance(event, events.JobChanged) and (job := state.jobs.get(event.job_id)):
        # So it loses its own held attempts, and is judged anew as a rival of the others.
        state.newly_queued.update(dict.fromkeys(job.steps))


def review(state: SchedulerState, now: float) -> None:
    """It looks at each step that has held attempts, and at a worker only if that has changed."""
    newly_queued, state.newly_queued = state.newly_queued, {}
    if not state.held_attempts:
        return
    for worker in [it.worker for it in state.effects if type(it) is effects.SaveWorker]:
        _withdraw(state, held_on(worker))
    rivals = [it for it in newly_queued if it.queued_rank is not None]
    for step, its_held in list(state.held_attempts.items()):
        # A step is queued anew when its job, its rank or its measured needs have changed.
        if step in newly_queued or not _may_be_held(step) or _spare_count(step) <= 0:
            _withdraw(state, its_held)
            continue
        if rivals:
            _withdraw(state, _in_the_way(state, step, rivals))
        while its_held and _due_at(oldest := next(iter(its_held))) <= now:
            withdraw(state, oldest)


def top_up(state: SchedulerState, now: float) -> None:
    started, state.started_attempts = state.started_attempts, {}
    for attempt in started:
        worker = state.workers.get(attempt.worker_id)
        if worker is None or attempt.id not in worker.attempts:
            continue
        if not _would_go_on(state, attempt, worker, now):
            _withdraw(state, attempt.followers)
        elif not attempt.followers or is_wanted(state, attempt.followers[-1]):
            _add_followers(state, attempt, worker, now)


def next_at(state: SchedulerState) -> float | None:
    return min((_due_at(next(iter(it))) for it in state.held_attempts.values()), default=None)


def _due_at(held: Attempt) -> float:
    """By then the task before it has proved not to be short."""
    return held.started_at + LONGEST_HOLD_S


def _withdraw(state: SchedulerState, attempts: Iterable[Attempt]) -> None:
    for held in list(attempts):
        withdraw(state, held)


def _may_be_held(step: Step) -> bool:
    return (
        0 < step.seconds_per_task <= SHORT_TASK_S
        and step.queued_rank is not None
        and not step.job.snapshot  # the next task could not start until the outputs are stored
        and not step.chunking  # adaptive chunks grow until a commit does not matter
        and not (is_holding(step.job) or is_ranked_for_scouts(step))
    )


def _spare_count(step: Step) -> int:
    """At least so many waiting tasks would suit any worker, since they have failed on none."""
    return len(step.waiting) - len(step.retry_states)


def _in_the_way(state: SchedulerState, step: Step, rivals: list[Step]) -> Iterator[Attempt]:
    """The step's held attempts whose room, seats or place under a cap may be owed to a rival."""
    key, own_class = dispatch_key(state, step), state.step_classes[step.requirements]
    ahead = dict.fromkeys(
        state.step_classes[it.requirements] for it in rivals if dispatch_key(state, it) < key
    )
    if not ahead:
        return
    shares_a_limit = any(
        it.worker_classes
        and (full_group(state, it.requirements) or it.pool_seats.keys() & own_class.pool_seats)
        for it in ahead
    )
    wanted = {worker_class for it in ahead for worker_class in it.worker_classes}
    for held in state.held_attempts[step] if shares_a_limit or wanted else ():
        if shares_a_limit or state.workers[held.worker_id].worker_class in wanted:
            yield held


def _would_go_on(state: SchedulerState, attempt: Attempt, worker: Worker, now: float) -> bool:
    """Whether placement would give this slot the same again, were the attempt to end now."""
    step = attempt.step
    return (
        worker.holds_next_attempts
        and _may_be_held(step)
        and not (attempt.stopping or worker.stray_attempt_ids or worker.held_for)
        and attempt.revision == step.job.revision
        and worker.takes_work
        and _is_alike(allot(step.requirements, worker.offer, Usage()), attempt.allotment)
        and step_after(state, attempt, now) is step
    )


def _is_alike(new: Allotment | None, old: Allotment) -> bool:
    """Which GPUs a task gets depends on its neighbours, and makes no difference."""
    return (
        new is not None
        and (new.reserved, new.cpu_count, new.ram_mb) == (old.reserved, old.cpu_count, old.ram_mb)
        and (new.pool_seats, new.gpu_share) == (old.pool_seats, old.gpu_share)
        and len(new.gpu_ids) == len(old.gpu_ids)
    )


def _add_followers(state: SchedulerState, leader: Attempt, worker: Worker, now: float) -> None:
    assert worker.connection is not None
    step = leader.step
    wanted_count = min(MOST_HELD_PER_SLOT, max(1, int(_WORK_IN_HAND_S / step.seconds_per_task)))
    # A step's last tasks go to whichever slots become free first.
    while len(leader.followers) < wanted_count and _spare_count(step) > len(step.running):
        task_index = first_task_for(state, step, worker, now)
        if task_index is None or task_index in step.retry_states:
            break
        tasks = range(task_index, task_index + 1)
        held = new_attempt(state, step, tasks, worker, leader.allotment, now)
        held.follows_id = (leader, *leader.followers)[-1].id
        leader.followers += (held,)
        step.waiting.discard(task_index)
        step.running[task_index] = held
        state.held_attempts.setdefault(step, {})[held] = None
        state.effects.append(effects.InsertHeldAttempt(held))
        state.effects.append(effects.SendAssignment(worker.connection, held))
    update_queue_position(state, step)
