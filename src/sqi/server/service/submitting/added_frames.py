"""Adding frames to a job. Parameters take them if they can, so that every step learns of them."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from sqi.errors import InputError
from sqi.formatting import some_of
from sqi.model.frames.frame_ranges import read_ranges
from sqi.model.frames.frame_runs import refuse_if_scattered, united, without
from sqi.model.frames.frames import frame_axis, frame_ranges_of, with_more_frames
from sqi.model.task_space import spell_numbers
from sqi.server.service.submitting.submission import Submission
from sqi.templates.frame_sources import FrameSource, read_frame_sources
from sqi.templates.prepare import PreparedJob
from sqi.templates.tasks import MAX_TASKS_PER_JOB, TOO_MANY_TASKS

MAX_ADDED_RANGES = 1000  # in one edit


def add_frames(request: Submission, job: PreparedJob, text: str) -> Submission:
    """`job` is what the request gives without them. This reads the template."""
    try:
        more = read_ranges(text, MAX_ADDED_RANGES + 1)
        if len(more) > MAX_ADDED_RANGES:
            raise InputError(f"that is more than {MAX_ADDED_RANGES:,} ranges; add fewer at a time")
        return _add_frames(request, job, united(more))
    except InputError as error:
        raise InputError(f"add_frames: {str(error).removeprefix('frames: ')}") from None


def with_added_frames(job: PreparedJob, added_frames: Mapping[int, str]) -> PreparedJob:
    steps = list(job.steps)
    for order, frames in added_frames.items():
        tasks = with_more_frames(steps[order].tasks, read_ranges(frames))
        steps[order] = structs.replace(steps[order], tasks=tasks)
    if sum(step.tasks.count for step in steps) > MAX_TASKS_PER_JOB:
        raise InputError(f"add_frames: {TOO_MANY_TASKS}")
    return structs.replace(job, steps=tuple(steps))


def _add_frames(request: Submission, job: PreparedJob, more: list[range]) -> Submission:
    axes = _frame_axes(job)
    sources = read_frame_sources(request.template, request.source, axes)
    values, added = dict(request.parameters), dict(request.added_frames)
    widened: set[str] = set()
    used = {name for source in sources for name in source.in_step}
    run_count = 0
    for order, (step, source) in enumerate(zip(job.steps, sources, strict=True)):
        if axes[order] is None or source.whole in widened:
            continue
        present = frame_ranges_of(step.tasks)
        run_count += len(present) + len(more)
        refuse_if_scattered(run_count)
        if not (new := without(more, present)):
            continue
        wanted = united([*present, *new])
        if source.whole and step.plan.job_parameters[source.whole].type in ("STRING", "RANGE_EXPR"):
            values[source.whole] = spell_numbers(wanted)
            widened.add(source.whole)
        elif order not in added and (ends := _as_ends(source, present, wanted)):
            values |= ends
        else:
            if source.in_range & used:
                raise _missed(job, sources, source)
            earlier = read_ranges(added[order]) if order in added else []
            added[order] = spell_numbers(united([*earlier, *new]))
    return replace(request, parameters=values, added_frames=added)


def _frame_axes(job: PreparedJob) -> list[str | None]:
    """Beside a step that names its frames so, another step's number may be a tile or a seed."""
    names = [axis.name if (axis := frame_axis(step.tasks)) else "" for step in job.steps]
    if not any(names):
        raise InputError("no step of the job has frames; submit another job for them")
    named = [it if "frame" in it.lower() else "" for it in names]
    return [it or None for it in (named if any(named) else names)]


def _as_ends(source: FrameSource, present: list[range], wanted: list[range]) -> dict[str, str]:
    """Values for a range such as `{{Param.First}}-{{Param.Last}}`. Empty if there are none."""
    if len(present) > 1 or (len(present[0]) == 1 and source.has_stride):
        return {}
    old = present[0]
    first, last = wanted[0][0], wanted[-1][-1]
    whole = [range(first, last + 1, old.step if len(old) > 1 else 1)]
    is_same = not without(whole, wanted) and not without(wanted, whole)
    ends = [(source.first, first, old[0]), (source.last, last, old[-1])]
    moved = [(name, new) for name, new, earlier in ends if new != earlier]
    if not is_same or source.first == source.last or not all(name for name, _ in moved):
        return {}
    return {name: str(new) for name, new in moved if name}


def _missed(job: PreparedJob, sources: list[FrameSource], source: FrameSource) -> InputError:
    """A step that goes by the parameters, as one that makes a movie does, would miss the frames."""
    order = next(order for order, it in enumerate(sources) if source.in_range & it.in_step)
    shared = sorted(source.in_range & sources[order].in_step)
    return InputError(
        f"step {job.steps[order].name!r} goes by {some_of(shared)}, which cannot hold these "
        "frames; change the frames with -p instead"
    )
