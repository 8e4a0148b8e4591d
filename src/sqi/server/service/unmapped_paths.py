"""Foresees the workers that cannot map a path: of a job not yet submitted, or of a task."""

from collections import defaultdict

from sqi.model.matching.requirements import Requirements
from sqi.model.paths import (
    Place,
    UnmappedPath,
    find_unmapped,
    path_values,
    place_of,
)
from sqi.model.plan import StepPlan
from sqi.model.task_space import Listed, TaskSpace
from sqi.protocol import api
from sqi.scheduler.explain.paths import as_reasons
from sqi.scheduler.explain.survey import survey_workers
from sqi.scheduler.placement.paths import rules_at
from sqi.scheduler.state import SchedulerState
from sqi.server.service.reason_text import view_reason


class PathCheck:
    """For one request, whose steps mostly share their requirements."""

    def __init__(self) -> None:
        self._worker_names: dict[Requirements, dict[Place, list[str]]] = {}

    def reasons(
        self, state: SchedulerState, requirements: Requirements, plan: StepPlan, tasks: TaskSpace
    ) -> list[api.Reason]:
        if requirements not in self._worker_names:
            by_place = self._worker_names[requirements] = defaultdict(list)
            for worker in survey_workers(state, requirements).fitting:
                by_place[place_of(worker.profile)].append(worker.profile.name)
        paths = list(path_values(plan.job_parameters))
        newest, _ = tasks.locate(tasks.count - 1)  # its parts differ only in frames, or are retired
        for axis in newest.axes:
            if axis.type == "PATH" and isinstance(axis.values, Listed):
                paths += [(axis.name, path) for path in axis.values.items]
        failing: dict[tuple[UnmappedPath, str], list[str]] = defaultdict(list)
        for place, names in self._worker_names[requirements].items():
            if unmapped := find_unmapped(paths, rules_at(state, place), place.form):
                failing[unmapped, place.system] += names
        return [view_reason(reason) for reason in as_reasons(failing)]
