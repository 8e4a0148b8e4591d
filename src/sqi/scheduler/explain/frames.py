"""Why tasks wait for frames of another step."""

from collections.abc import Iterator
from itertools import islice

from sqi.model.frames.frames import spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import FrameTie, Step
from sqi.scheduler.explain.reasons import AwaitsFrames, FramesFailed, JobName, Reason
from sqi.scheduler.graph.frame_ties import dependents_of, needs_of, surroundings_of

# For more, the frames between the needed ones are named too, which spares listing each.
_MOST_TASKS_TRACED = 1000
# A list of jobs asks again and again. Past this, it looks only at the first tasks that wait.
_MOST_RUNS_TRACED = 500


def frame_delays(step: Step) -> Iterator[Reason]:
    """First the frames that will not come unless somebody acts."""
    for kind in (FramesFailed, AwaitsFrames):
        for tie in step.frame_sources:
            source = tie.source
            missing = source.failed | source.canceled if kind is FramesFailed else source.unended()
            if is_cut := missing.run_count > _MOST_RUNS_TRACED:
                missing = _first_runs(missing & surroundings_of(tie, _first_runs(step.blocked)))
            if tasks := step.blocked & dependents_of(tie, missing):
                count = len(step.blocked if is_cut else tasks)
                job = None if source.job is step.job else JobName(source.job.id, source.job.name)
                yield kind(count, source.name, job, _spell_needed(tie, tasks, missing))


def _spell_needed(tie: FrameTie, tasks: IndexSet, missing: IndexSet) -> str:
    find = needs_of if len(tasks) <= _MOST_TASKS_TRACED else surroundings_of
    assert tie.source.space is not None
    return spell_frames_of(tie.source.space, find(tie, _first_runs(tasks)) & missing)


def _first_runs(tasks: IndexSet) -> IndexSet:
    return IndexSet(islice(tasks.runs(), _MOST_RUNS_TRACED))
