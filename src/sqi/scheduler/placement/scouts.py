"""A job's scout tasks go first. With `hold`, they are all that may start until it is approved."""

from sqi.model.frames.frames import frame_axis
from sqi.model.frames.scouts import MAX_SCOUT_RUNS, scout_tasks
from sqi.model.ranges import IndexSet
from sqi.model.states import Approval
from sqi.scheduler.entities import Job, Step


def scouts_of(step: Step) -> IndexSet | None:
    """None if the step is not scouted, such as a movie step of a job with frames."""
    if not step.job.options.scout:
        return None
    if step.scouts[0] != _origin(step):
        _find_scouts(step.job)
    return step.scouts[1]


def is_holding(job: Job) -> bool:
    return job.options.hold and job.approval is not Approval.GIVEN


def has_waiting_scout(step: Step) -> bool:
    scouts = scouts_of(step)
    return scouts is not None and any(step.waiting.first_in(it) is not None for it in scouts.runs())


def is_held_back(step: Step) -> bool:
    """Whether no waiting task of the step may start before the approval."""
    return is_holding(step.job) and scouts_of(step) is not None and not has_waiting_scout(step)


def startable_count(step: Step) -> int:
    """Of the waiting tasks, those that need no approval."""
    scouts = scouts_of(step) if is_holding(step.job) else None
    return len(step.waiting if scouts is None else scouts & step.waiting)


def _origin(step: Step) -> object:
    return step.job.options.scout, step.space, step.task_count, len(step.retired)


def _find_scouts(job: Job) -> None:
    spaces = {step: step.space for step in job.steps if step.space is not None}
    with_frames = {step: space for step, space in spaces.items() if frame_axis(space)}
    scouted = with_frames or spaces
    most_runs = MAX_SCOUT_RUNS // max(1, len(scouted))
    known: dict[object, IndexSet] = {}  # most steps of a job have the same frames
    for step in (it for it in job.steps if it.scouts[0] != _origin(it)):
        scouts = None
        if step in scouted:
            tasks = step.all_tasks()
            key = scouted[step], str(tasks)
            if key not in known:
                known[key] = scout_tasks(scouted[step], tasks, job.options.scout or 0, most_runs)
            scouts = known[key]
        step.scouts = _origin(step), scouts
