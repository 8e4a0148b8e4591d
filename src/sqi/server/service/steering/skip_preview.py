"""What skipping some frames of one step would touch."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from sqi.errors import InputError
from sqi.model.frames.frames import FrameSearch, frame_ranges_of, parse_frames, spell_frames_of
from sqi.model.ranges import IndexSet
from sqi.model.task_ids import parse_task_id
from sqi.model.task_space import TaskSpace, spell_numbers
from sqi.protocol import api
from sqi.scheduler.entities import Job
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.backend import Backend


@dataclass(frozen=True, slots=True, kw_only=True)
class SkipPreview:
    task_count: int  # those that hold the frames, and have not succeeded
    task_frames: str  # all frames of those tasks
    running_count: int
    done_count: int


async def name_frames(
    backend: Backend, job_id: str, step_order: int, frames: str, task_ids: Sequence[str]
) -> str:
    """These frames and those of these tasks, as one text."""
    space = (await backend.contents.get(job_id, step_order)).tasks
    keys = sorted(map(parse_task_id, task_ids))
    if any(it[:2] != (job_id, step_order) or it.task_index >= space.count for it in keys):
        raise InputError("frames: a ticked task is not of this step; reload the page")
    ranges = frame_ranges_of(space, IndexSet.of(*(it.task_index for it in keys))) if keys else []
    if keys and not ranges:
        raise InputError("frames: this step has no frames to skip; cancel its tasks instead")
    return ",".join(filter(None, [frames.strip("\"', "), spell_numbers(ranges)]))


async def preview_skip(
    backend: Backend, job_id: str, step_order: int, request: api.SkipRequest
) -> SkipPreview:
    """It changes nothing."""
    retired = await backend.view_job(job_id, lambda _, job: job.steps[step_order].retired.copy())
    # Read last, since an edit only adds to it.
    space = (await backend.contents.get(job_id, step_order)).tasks
    named = await asyncio.to_thread(_tasks_of, space, retired, request.frames)

    def view(_state: SchedulerState, job: Job) -> tuple[IndexSet, int, int]:
        step = job.steps[step_order]
        unfinished = named - step.retired - step.succeeded
        running = sum(index in named and it.is_going for index, it in step.running.items())
        return unfinished, running, len(named & step.succeeded)

    unfinished, running_count, done_count = await backend.view_job(job_id, view)
    return SkipPreview(
        task_count=len(unfinished),
        task_frames=await asyncio.to_thread(spell_frames_of, space, unfinished),
        running_count=running_count,
        done_count=done_count,
    )


def _tasks_of(space: TaskSpace, retired: IndexSet, frames: str) -> IndexSet:
    search = FrameSearch(parse_frames(frames))
    tasks = search.tasks_in(space, retired)
    search.refuse_missing()
    return tasks
