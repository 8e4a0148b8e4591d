"""Keeping a job's tasks from the workers that cannot map its paths.

Only the job's own parameters count. A task's parameter fails that one task on the worker, so that
one bad path in a list holds up no others.
"""

from collections.abc import Iterator
from itertools import islice

from sqi.model.catalog import StorageLocation
from sqi.model.paths import (
    PathRule,
    Place,
    UnmappedPath,
    find_unmapped,
    form_of,
    held_roots,
    path_values,
    rules_for,
)
from sqi.scheduler.entities import Job, JobContent, Step, Worker
from sqi.scheduler.placement.classes import available_workers
from sqi.scheduler.state import SchedulerState

MAX_JOB_PATHS = 100  # they stay in memory; the worker checks them all


def paths_to_map(job: Job, content: JobContent) -> tuple[tuple[str, str], ...]:
    if job.snapshot:  # the others lead to the worker's copy
        return tuple(("", root) for root in job.snapshot.shared_roots)
    paths = path_values(content.steps[0].plan.job_parameters)
    return tuple(islice((it for it in paths if form_of(it[1])), MAX_JOB_PATHS))


def rules_at(state: SchedulerState, place: Place) -> tuple[PathRule, ...]:
    if place not in state.path_rules:
        state.path_rules[place] = rules_for(state.catalog.all(StorageLocation), place)
    return state.path_rules[place]


def forget_rules(state: SchedulerState) -> None:
    state.path_rules.clear()
    for job in state.jobs.values():
        job.unmapped.clear()


def unmapped_at(state: SchedulerState, job: Job, place: Place | None) -> UnmappedPath | None:
    if place is None or not job.paths:
        return None
    if place not in job.unmapped and job.snapshot:
        held = held_roots(state.catalog.all(StorageLocation), place)
        lacking = (it for it in job.paths if not any(rule.covers(it[1]) for rule in held))
        job.unmapped[place] = next((UnmappedPath(*it) for it in lacking), None)
    elif place not in job.unmapped:
        job.unmapped[place] = find_unmapped(job.paths, rules_at(state, place), place.form)
    return job.unmapped[place]


def workers_for(state: SchedulerState, step: Step) -> Iterator[Worker]:
    """Those that fit the step, are available, and that its job allows and can map its paths on."""
    job, choice = step.job, step.job.choice
    return (
        it
        for it in available_workers(state, step.requirements)
        if choice.allows(it.profile.name) and not unmapped_at(state, job, it.known_place)
    )
