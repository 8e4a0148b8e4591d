"""What each job was asked to be, with every frame listed. It uses none of the frame arithmetic.

A picture is a frame for one value of the other axes. A task without frames is one picture.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from tests.support.edit_bench import pictures


@lru_cache(maxsize=500)
def listed_tasks(space):
    if not (space.axes or space.parts):
        return tuple(frozenset([(index, None)]) for index in range(space.count))
    return tuple(frozenset(pictures(space, index)) for index in range(space.count))


def pictures_of(space, tasks):
    listed = listed_tasks(space)
    return {picture for index in tasks for picture in listed[index]}


def frames_in(some_pictures):
    return {frame for _, frame in some_pictures} - {None}


@dataclass(eq=False)
class StepBook:
    job: "JobBook"
    order: int
    whole: list  # the orders of the steps that it needs in full
    links: list  # and of the others, each with its two offsets
    wanted: set
    tasks: dict = field(default_factory=dict)  # the pictures of each live task, by index
    done: set = field(default_factory=set)
    canceled: set = field(default_factory=set)  # by a person

    @property
    def pictures(self):
        return set().union(*self.tasks.values())

    def sources(self):
        """Each step that it needs, with offsets, or with None if it needs all of it."""
        job = self.job
        yield from ((job.steps[order], None) for order in self.whole)
        yield from ((job.steps[order], offsets) for order, offsets in self.links)
        for entry in job.options.depends_on_frames if frames_in(self.wanted) else ():
            job_id, *numbers = entry.split()
            offsets = [int(it) for it in numbers] or [0]
            for source in () if job.books[job_id].is_deleted else job.books[job_id].steps:
                if frames_in(source.wanted):
                    yield source, (offsets[0], offsets[-1])

    def needed_for(self, made, offsets):
        """Those of its pictures that the `made` ones of a later step need."""
        own = self.pictures
        if offsets is None:
            return own
        present, needed = frames_in(own), set()
        for frame in frames_in(made):
            low, high = frame + offsets[0], frame + offsets[1]
            if min(present) <= high and low <= max(present):
                window = {it for it in present if low <= it <= high}
                needed |= window or {max(it for it in present if it < low)}
        return {it for it in own if it[1] in needed}

    def lacking_sources(self, made):
        return [it for it, offsets in self.sources() if it.needed_for(made, offsets) - it.done]

    def scouts(self):
        """The indices of its scout tasks. None if it is not scouted."""
        count, frames = self.job.options.scout, frames_in(self.pictures)
        if not frames and any(frames_in(it.wanted) for it in self.job.steps):
            return None
        rising = sorted(frames or self.tasks)
        count = min(count, len(rising))
        picked = {rising[at * (len(rising) - 1) // max(1, count - 1)] for at in range(count)}
        if not frames:
            return picked
        return {index for index, its in self.tasks.items() if frames_in(its) & picked}


class JobBook:
    def __init__(self, books, submission):
        job = submission.job
        self.books, self.id, self.queue_id = books, job.id, job.queue_id
        self.options, self.revision = job.options, 0
        self.is_deleted = self.is_approved = self.is_canceled = False
        self.is_paused = job.status == "paused"  # by a person
        self.is_left_ended = False  # an edit of it, which revives nothing, came after its end
        # As the scheduler last had them.
        self.status, self.awaits_approval, self.cancel_reason = job.status, False, None
        self.awaited_ids = self._uncompleted(job.options.depends_on)
        self.lost_inputs = {}  # what can never be made, by the id of the deleted job that it needs
        self.steps = []
        for step, content in zip(job.steps, submission.content.steps, strict=True):
            links = [(it.step_order, (it.first_offset, it.last_offset)) for it in step.frame_links]
            whole = [it for it in step.depends_on if it not in dict(links)]
            wanted = pictures_of(content.tasks, range(content.tasks.count))
            self.steps.append(StepBook(self, step.order, whole, links, wanted))

    @property
    def is_holding(self):
        return self.options.hold and not self.is_approved

    def edit(self, patch, replan):
        earlier = self.options
        defaults = {name: getattr(type(earlier)(), name) for name in patch.unset}
        options = self.options = replace(earlier, **defaults, **patch.options)
        self.queue_id = patch.queue_id or self.queue_id
        self.is_left_ended |= self.status.is_terminal
        self.awaited_ids &= set(options.depends_on)
        self.awaited_ids |= self._uncompleted(set(options.depends_on) - set(earlier.depends_on))
        kept_ids = {entry.split()[0] for entry in options.depends_on_frames}
        self.lost_inputs = {key: it for key, it in self.lost_inputs.items() if key in kept_ids}
        if patch.paused is not None:
            self.is_paused = patch.paused
        if options.hold and not earlier.hold:
            self.is_approved = False
        elif patch.paused is False and self.awaits_approval:
            self.is_approved = True
        if replan:
            self.revision += 1
            for step, wanted in zip(self.steps, replan.steps, strict=True):
                step.wanted = pictures_of(wanted.content.tasks, range(wanted.content.tasks.count))

    def delete(self):
        for step in (it for job in self.books.values() for it in job.steps if job is not self):
            for made in step.tasks.values():
                if made - step.done and any(it.job is self for it in step.lacking_sources(made)):
                    lost = step.job.lost_inputs.setdefault(self.id, set())
                    lost.update((step, it) for it in made)
        self.is_deleted = True

    def lacks_deleted_frames(self, step, made):
        return any((step, it) in lost for lost in self.lost_inputs.values() for it in made)

    def _uncompleted(self, job_ids):
        return {it for it in job_ids if self.books[it].status != "completed"}
