"""Step and task ids derive from the job's, so a task needs no row to have one."""

import re
from typing import NamedTuple

from sqi.errors import NotFoundError

_TASK_ID = re.compile(r"([^.]+)\.([0-9]{1,9})\.([0-9]{1,12})")


class TaskKey(NamedTuple):
    job_id: str
    step_order: int
    task_index: int

    def __str__(self) -> str:
        return f"{step_id(self.job_id, self.step_order)}.{self.task_index}"


def step_id(job_id: str, step_order: int) -> str:
    return f"{job_id}.{step_order}"


def parse_task_id(task_id: str) -> TaskKey:
    parts = _TASK_ID.fullmatch(task_id)
    if parts is None:
        raise NotFoundError(f"there is no task {task_id!r}; task ids read <job>.<step>.<index>")
    return TaskKey(parts[1], int(parts[2]), int(parts[3]))
