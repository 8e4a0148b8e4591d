"""Which steps need frames of which, and which of their tasks must wait for them.

A tie outlasts its source's stay in memory. Nothing changes a job while it is out, so the step that
the tie holds stays true until the job is loaded again, and then the tie is renewed.
"""

from collections.abc import Collection, Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import chain

from sqi.model.frames.frame_links import split_offsets
from sqi.model.frames.frame_map import FrameMap
from sqi.model.frames.frames import frame_axis
from sqi.model.job_options import JobOptions
from sqi.model.ranges import IndexSet
from sqi.scheduler.entities import FrameTie, Job, Step


def frame_source_ids(options: JobOptions) -> list[str]:
    return [split_offsets(entry)[0] for entry in options.depends_on_frames]


def steps_with_frames(job: Job) -> list[Step]:
    return [step for step in job.steps if step.space and frame_axis(step.space)]


def whole_dependencies(step: Step) -> Collection[int]:
    """The orders of the steps that must complete before any of this one's tasks starts."""
    if not step.frame_links:
        return step.depends_on
    linked = {link.step_order for link in step.frame_links}
    return [order for order in step.depends_on if order not in linked]


def ties_to_other_jobs(job: Job) -> Iterator[FrameTie]:
    if job.options.depends_on_frames:
        yield from (
            tie for it in job.steps for tie in it.frame_sources if tie.source.job is not job
        )


def source_jobs(job: Job) -> dict[str, Job]:
    """Those whose frames the job needs, less any that have been deleted."""
    ties = (tie for step in job.steps for tie in step.frame_sources)
    return {tie.source.job.id: tie.source.job for tie in ties if tie.source.job is not job}


def tie_job(job: Job, sources: dict[str, Job]) -> None:
    """Tie its steps anew: to each other, and to those jobs of its options that are in `sources`."""
    untie_job(job)
    ties = [
        FrameTie(job.steps[link.step_order], step, (link.first_offset, link.last_offset))
        for step in job.steps
        for link in step.frame_links
    ]
    targets = steps_with_frames(job) if sources else []
    for job_id, first, last in map(split_offsets, job.options.depends_on_frames):
        for source in steps_with_frames(sources[job_id]) if job_id in sources else ():
            ties += (FrameTie(source, target, (first, last)) for target in targets)
    for tie in ties:
        tie.source.frame_targets.append(tie)
        tie.target.frame_sources.append(tie)


def untie_job(job: Job) -> None:
    """From the steps that it needs. Those that need it keep their ties."""
    for source in {tie.source for step in job.steps for tie in step.frame_sources}:
        source.frame_targets = [tie for tie in source.frame_targets if tie.target.job is not job]
    for step in job.steps:
        step.frame_sources = []


def in_order(steps: Iterable[Step]) -> list[Step]:
    """Each after those of them that it depends on."""
    graph: dict[Step, list[Step]] = {step: [] for step in steps}
    for step in graph:
        for later in (*step.dependents, *(tie.target for tie in step.frame_targets)):
            if later in graph:
                graph[later].append(step)
    return list(TopologicalSorter(graph).static_order())


def frame_map_of(step: Step) -> FrameMap:
    known = step.frame_map
    if known is None or known.space is not step.space or len(known.retired) != len(step.retired):
        assert step.space is not None
        known = step.frame_map = FrameMap(step.space, step.retired)
    return known


def dependents_of(tie: FrameTie, source_tasks: IndexSet) -> IndexSet:
    if not source_tasks:
        return IndexSet()
    return frame_map_of(tie.source).dependents(source_tasks, tie.offsets, frame_map_of(tie.target))


def needs_of(tie: FrameTie, target_tasks: IndexSet) -> IndexSet:
    return frame_map_of(tie.source).needed_by(target_tasks, tie.offsets, frame_map_of(tie.target))


def surroundings_of(tie: FrameTie, target_tasks: IndexSet) -> IndexSet:
    return frame_map_of(tie.source).around(target_tasks, tie.offsets, frame_map_of(tie.target))


def unready_by(tie: FrameTie) -> IndexSet:
    """The target's tasks, ended ones too, that need a task which has not succeeded."""
    return dependents_of(tie, tie.source.all_tasks() - tie.source.succeeded)


def unready_tasks(step: Step) -> IndexSet:
    unready = IndexSet()
    for tie in step.frame_sources:
        unready.update(unready_by(tie))
    return unready


def unready_among(step: Step, tasks: IndexSet) -> IndexSet:
    """Those of a few tasks that lack a frame. It looks at nothing far from them."""
    unready = IndexSet()
    for tie in step.frame_sources:
        missing = surroundings_of(tie, tasks)
        missing.subtract(near(tie.source.succeeded, missing))
        if missing:
            unready.update(near(dependents_of(tie, missing), tasks))
    return unready


def near(many: IndexSet, few: IndexSet) -> IndexSet:
    """`many & few`, at a cost that the first one's other runs do not add to."""
    return IndexSet(chain.from_iterable(map(many.runs_in, few.runs())))
