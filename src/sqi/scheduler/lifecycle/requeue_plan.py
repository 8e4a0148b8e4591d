"""What a requeue touches. The requeue itself and its preview both ask here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import Job, Step


@dataclass(slots=True)
class StepRequeue:
    tasks: IndexSet = field(default_factory=IndexSet)  # those that wait again
    # Those whose results are void, because an earlier step runs again. They need not have begun.
    stale: IndexSet = field(default_factory=IndexSet)
    running: IndexSet = field(default_factory=IndexSet)  # stale ones, which are stopped first


def plan_requeue(job: Job, tasks_by_step: Mapping[int, IndexSet]) -> dict[Step, StepRequeue]:
    """Changes nothing, and uses only what a stored job has too."""
    steps = job.steps
    plans = [StepRequeue() for _ in steps]
    for order, tasks in tasks_by_step.items():
        plans[order].tasks = tasks - steps[order].unended()
    redone = [order for order, plan in enumerate(plans) if plan.tasks]
    for order in later_steps(job, redone):
        step, plan = steps[order], plans[order]
        plan.stale = tasks_by_step.get(order, step.all_tasks())
        going = (index for index, attempt in step.running.items() if not attempt.stopping)
        plan.running = IndexSet.of(*going) & plan.stale
        plan.tasks = (plan.stale - step.unended()) | plan.running | step.abandoned
    # They could never run without the failed work before them.
    for order in earlier_steps(job, redone):
        plans[order].tasks.update(steps[order].failed | steps[order].canceled)
    return {step: plan for step, plan in zip(steps, plans, strict=True) if plan.tasks or plan.stale}


def earlier_steps(job: Job, orders: Iterable[int]) -> list[int]:
    """The orders of the steps that these depend on, however indirectly."""
    return _reachable(orders, [step.depends_on for step in job.steps])


def later_steps(job: Job, orders: Iterable[int]) -> list[int]:
    """Likewise of those that depend on them. A stored job's steps have no `dependents`."""
    dependents: list[list[int]] = [[] for _ in job.steps]
    for step in job.steps:
        for order in step.depends_on:
            dependents[order].append(step.order)
    return _reachable(orders, dependents)


def _reachable(starts: Iterable[int], neighbours: Sequence[Sequence[int]]) -> list[int]:
    found: set[int] = set()
    frontier = list(starts)
    while frontier:
        new = set(neighbours[frontier.pop()]) - found
        found |= new
        frontier += new
    return sorted(found)
