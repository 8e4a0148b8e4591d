"""Foresees the workers that cannot map a path: of a job not yet submitted, or of a task."""

from collections import defaultdict

from sqi.model.matching.requirements import Requirements
from sqi.model.paths import (
    PathRule,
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
    """For one request. Only `look_at` needs the state, so plans load while scheduling goes on."""

    def __init__(self) -> None:
        self._worker_names: dict[Requirements, dict[Place, list[str]]] = {}
        self._rules: dict[Place, tuple[PathRule, ...]] = {}

    def look_at(self, state: SchedulerState, requirements: Requirements) -> None:
        if requirements in self._worker_names:
            return
        names = self._worker_names[requirements] = defaultdict(list)
        for worker in survey_workers(state, requirements).fitting:
            names[place_of(worker.profile)].append(worker.profile.name)
        for place in names.keys() - self._rules.keys():
            self._rules[place] = rules_at(state, place)

    def reasons(
        self, requirements: Requirements, plan: StepPlan, tasks: TaskSpace
    ) -> list[api.Reason]:
        paths = list(path_values(plan.job_parameters))
        for axis in tasks.axes:
            if axis.type == "PATH" and isinstance(axis.values, Listed):
                paths += [(axis.name, path) for path in axis.values.items]
        failing: dict[tuple[UnmappedPath, str], list[str]] = defaultdict(list)
        for place, names in self._worker_names[requirements].items():
            if unmapped := find_unmapped(paths, self._rules[place], place.form):
                failing[unmapped, place.system] += names
        return [view_reason(reason) for reason in as_reasons(failing)]
