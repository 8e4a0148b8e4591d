"""Where queued steps stand, so that a worker never walks past steps that it may not take.

A class has a group of lanes for each choice of workers. The steps of a job that is at its
`max_workers` stand aside, and are reached through the attempts that a worker has of that job.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator

from sqi.model.worker_patterns import ANY_WORKER
from sqi.scheduler.entities import Job, LaneGroup, Rank, Step, StepClass, Worker


def is_at_limit(job: Job) -> bool:
    return 0 < (job.options.max_workers or 0) <= len(job.attempts_by_worker)


def queued_rank(step: Step) -> Rank:
    assert step.queued_rank is not None
    return step.queued_rank


def lanes_for(step_class: StepClass, workers: Collection[Worker]) -> Iterable[list[Step]]:
    """Sorted lists of the steps that one of these workers may take, as far as the job has a say."""
    if len(step_class.groups) == 1:
        (group,) = step_class.groups.values()
        if group.choice is ANY_WORKER and not group.at_limit:
            return group.lanes.values()
    return _chosen_lanes(step_class, workers)


def join_group(step_class: StepClass, step: Step) -> None:
    choice = step.job.choice
    if choice not in step_class.groups:
        new = step_class.groups[choice] = LaneGroup(choice)
        for name, groups in step_class.groups_by_name.items():
            if choice.allows(name):
                groups.append(new)
    group = step_class.steps[step] = step_class.groups[choice]
    step_in(group, step)


def leave_group(step_class: StepClass, step: Step) -> None:
    group = step_class.steps.pop(step)
    step_out(group, step)
    if not (group.lanes or group.at_limit):
        del step_class.groups[group.choice]
        for name, groups in step_class.groups_by_name.items():
            if group.choice.allows(name):
                groups.remove(group)


def step_in(group: LaneGroup, step: Step) -> None:
    if is_at_limit(step.job):
        group.at_limit[step] = None
    else:
        insort(group.lanes.setdefault(step.job.owner, []), step, key=queued_rank)


def step_out(group: LaneGroup, step: Step) -> None:
    if step in group.at_limit:
        del group.at_limit[step]
        return
    lane = group.lanes[step.job.owner]
    del lane[bisect_left(lane, queued_rank(step), key=queued_rank)]
    if not lane:
        del group.lanes[step.job.owner]


def _chosen_lanes(step_class: StepClass, workers: Collection[Worker]) -> Iterator[list[Step]]:
    allowing: dict[LaneGroup, None] = {}
    for worker in workers:
        allowing.update(dict.fromkeys(_groups_for(step_class, worker)))
        if len(allowing) == len(step_class.groups):
            break
    has_aside = False
    for group in allowing:
        yield from group.lanes.values()
        has_aside = has_aside or bool(group.at_limit)
    if has_aside:
        attempts = (it for worker in workers for it in worker.attempts.values())
        for job in dict.fromkeys(attempt.step.job for attempt in attempts):
            if (own := step_class.groups.get(job.choice)) and own in allowing:
                yield sorted((it for it in job.steps if it in own.at_limit), key=queued_rank)


def _groups_for(step_class: StepClass, worker: Worker) -> Collection[LaneGroup]:
    """Those whose choice allows the worker."""
    name, groups = worker.profile.name, step_class.groups.values()
    if len(groups) == 1 and next(iter(groups)).choice is ANY_WORKER:
        return groups
    if name not in step_class.groups_by_name:
        step_class.groups_by_name[name] = [it for it in groups if it.choice.allows(name)]
    return step_class.groups_by_name[name]
