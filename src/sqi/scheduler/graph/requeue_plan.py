"""What a retry, a requeue or new frames would run again. Nothing here changes anything."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus
from sqi.scheduler.entities import Job, Step
from sqi.scheduler.graph.frame_ties import (
    dependents_of,
    frame_map_of,
    in_order,
    needs_of,
    unready_by,
    whole_dependencies,
)
from sqi.scheduler.graph.prerequisites import follows_others, is_revivable
from sqi.scheduler.state import SchedulerState

Tasks = Mapping[Step, IndexSet]


@dataclass(slots=True)
class StepRequeue:
    tasks: IndexSet = field(default_factory=IndexSet)  # those that wait again
    # Those whose results are void, because an earlier step runs again. They need not have begun.
    stale: IndexSet = field(default_factory=IndexSet)
    running: IndexSet = field(default_factory=IndexSet)  # of `tasks`; they are stopped first


Plan = dict[Step, StepRequeue]


def plan_requeue(state: SchedulerState, job: Job, tasks_by_step: Mapping[int, IndexSet]) -> Plan:
    """Tasks that have ended or that run, and all that depends on them, in other jobs too."""
    named = {job.steps[order]: it - job.steps[order].retired for order, it in tasks_by_step.items()}
    redone = {step: ended for step, it in named.items() if (ended := it - step.unended())}
    plan: Plan = defaultdict(StepRequeue)
    for step, tasks in named.items():
        part = plan[step]
        part.running = _whole_attempts(step, tasks)
        part.tasks = redone.get(step, IndexSet()) | part.running
    for step, stale in _stale_after(state, redone, named).items():
        ended = step.succeeded | step.failed
        _void(plan[step], step, stale, ended | step.canceled if step.job is job else ended)
    for step, tasks in _failed_before(job, redone).items():
        plan[step].tasks.update(tasks)
    return _with_abandoned(state, job, plan)


def plan_retry(state: SchedulerState, job: Job, tasks: Tasks) -> Plan:
    """Failed or canceled tasks, such work before them, and what was given up for lack of them."""
    plan: Plan = defaultdict(StepRequeue)
    for step, its in (*tasks.items(), *_failed_before(job, tasks).items()):
        plan[step].tasks.update(its)
    return _with_abandoned(state, job, plan)


def plan_new_frames(state: SchedulerState, job: Job, added: Tasks) -> Plan:
    """What has been made without these tasks. Failed and canceled tasks stay so."""
    plan: Plan = defaultdict(StepRequeue)
    if new := {step: tasks for step, tasks in added.items() if tasks}:
        # A later step that has gained frames too needs to make only those. A movie has not.
        for later, stale in _stale_after(state, new, new).items():
            _void(plan[later], later, stale, later.succeeded)
    return _with_abandoned(state, job, plan)


def plan_revival(state: SchedulerState, job: Job) -> Plan:
    """The tasks that were given up because of a dependency which may now be met."""
    return _with_abandoned(state, job, defaultdict(StepRequeue))


def _whole_attempts(step: Step, tasks: IndexSet) -> IndexSet:
    """An adaptive chunk is stopped as a whole, so it moves as a whole."""
    attempts = {it for index, it in step.running.items() if index in tasks and it.is_going}
    return IndexSet(attempt.task_indices for attempt in attempts)


def _void(part: StepRequeue, step: Step, stale: IndexSet, ended: IndexSet) -> None:
    part.stale = stale
    part.running.update(step.going() & stale)
    part.tasks.update((stale & ended) | part.running)


def _stale_after(state: SchedulerState, redone: Tasks, named: Tasks) -> dict[Step, IndexSet]:
    """A step that depends on another as a whole is stale in full, unless some of it is `named`."""
    stale: dict[Step, IndexSet] = {}
    void = dict(redone)
    # What frame dependencies have added to the named frames. Named steps must follow that too.
    spread: dict[Step, list[range]] = {}
    for step in _steps_from(state, redone):
        tasks = IndexSet()
        for tie in (it for it in step.frame_sources if it.source in void):
            tasks.update(dependents_of(tie, void[tie.source]))
        if before := [it for it in _whole_sources(step) if it in void]:
            tasks.update(named[step] if step in named else step.all_tasks())
            for earlier in (it for it in before if it in spread and step in named):
                tasks.update(frame_map_of(step).tasks_holding(spread[earlier]))
        if not tasks:
            continue
        stale[step], void[step] = tasks, tasks | redone.get(step, IndexSet())
        if step in named and (more := tasks - named[step]):
            spread[step] = frame_map_of(step).frames_of(more)
    return stale


def _steps_from(state: SchedulerState, firsts: Iterable[Step]) -> list[Step]:
    """These and all that follow them, each after those that it depends on."""
    found = dict.fromkeys(firsts)
    does_follow = {step.job: True for step in found}
    frontier = list(found)
    while frontier:
        step = frontier.pop()
        for later in (*step.dependents, *(tie.target for tie in step.frame_targets)):
            if later.job not in does_follow:
                does_follow[later.job] = follows_others(state, later.job)
            if later not in found and does_follow[later.job]:
                found[later] = None
                frontier.append(later)
    return in_order(found)


def _failed_before(job: Job, tasks: Tasks) -> dict[Step, IndexSet]:
    """The job's failed and canceled tasks without which these could never run."""
    nothing = IndexSet()
    if not any((step.failed | step.canceled) - tasks.get(step, nothing) for step in job.steps):
        return {}
    wanted = defaultdict(IndexSet, {step: its.copy() for step, its in tasks.items()})
    is_wanted_whole: set[Step] = set()
    failed = {}
    for step in reversed(in_order(job.steps)):
        if step in is_wanted_whole:
            wanted[step].update(step.all_tasks() - step.succeeded)
        if not wanted[step]:
            continue
        if its := wanted[step] & (step.failed | step.canceled):
            failed[step] = its
        is_wanted_whole.update(_whole_sources(step))
        for tie in (it for it in step.frame_sources if it.source.job is job):
            wanted[tie.source].update(needs_of(tie, wanted[step]) - tie.source.succeeded)
    return failed


def _with_abandoned(state: SchedulerState, origin: Job, plan: Plan) -> Plan:
    for job in dict.fromkeys([origin, *(step.job for step in plan)]):
        if any(step.abandoned for step in job.steps) and is_revivable(state, job):
            reopened = {step.job for step, part in plan.items() if part.tasks}
            for step in in_order(it for it in job.steps if it.abandoned):
                if tasks := step.abandoned - _hopeless(step, plan, reopened):
                    plan[step].tasks.update(tasks)
    kept = [step for step, part in plan.items() if part.tasks or part.stale]
    kept.sort(key=lambda it: (it.job is not origin, it.job.created_at, it.job.id, it.order))
    return {step: plan[step] for step in kept}


def _hopeless(step: Step, plan: Plan, reopened: set[Job]) -> IndexSet:
    """The tasks that would still lack something after the plan."""

    def lost(source: Step) -> IndexSet:
        tasks = source.failed | source.canceled
        return tasks - plan[source].tasks if source in plan else tasks

    for source in _whole_sources(step):
        is_run = source.unended_count or (source in plan and plan[source].tasks)
        if not is_run and (source.failed or source.canceled):
            return step.abandoned
    tasks = IndexSet()
    for tie in step.frame_sources:
        other = tie.source.job
        if other is step.job:
            tasks.update(dependents_of(tie, lost(tie.source)))
        elif other.status is JobStatus.CANCELED and other not in reopened:
            tasks.update(unready_by(tie))
    return tasks


def _whole_sources(step: Step) -> list[Step]:
    return [step.job.steps[order] for order in whole_dependencies(step)]
