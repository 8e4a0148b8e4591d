"""Random jobs, and what people ask of them."""

import itertools
from dataclasses import dataclass, replace

from msgspec.structs import replace as with_fields

from sqi.model.catalog import Queue
from sqi.model.frames.frame_links import FrameLink
from sqi.model.job_options import JobPatch
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus
from sqi.model.task_space import ContiguousChunks, NoncontiguousChunks, TaskSpace
from sqi.scheduler import events
from sqi.scheduler.entities import StepContent
from tests.support.builders import change, submission
from tests.support.edit_bench import frames
from tests.support.simulation.books import frames_in
from tests.support.simulation.random_farms import Wish

OFFSETS = [(0, 0)] * 4 + [(-1, 1), (-1, -1), (0, 2), (2, 2)]
OPTIONS = {
    "priority": [30, 50, 70],
    "max_workers": [0, 1, 1, 2],
    "only": [("worker0",), ("WORKER?",), ("worker1", "*2")],
    "exclude": [("worker0",), ("*1",), ("nobody",)],
    "timeout_seconds": [0, 5, 40],
    "stall_timeout_seconds": [0, 10, 60],
    "retry_delay_seconds": [0, 30],
    "tasks_per_worker": ["2", "3", "auto"],
    "scout": [1, 2, 3],
    "hold": [True, True, False],
}
QUEUE_CAPS = {"default": 0, "small": 2}


@dataclass(frozen=True)
class Layout:
    """How a step's frames are shared among its tasks."""

    frames: frozenset
    size: int | None
    kind: type
    is_adaptive: bool
    cameras: str
    eyes: str

    @classmethod
    def draw(cls, random, numbers):
        size = random.choice([None, None, 2, 3, 4])
        kind = random.choice([ContiguousChunks, NoncontiguousChunks])
        axes = random.choice([("", "")] * 6 + [("ab", ""), ("", "lr")])
        return cls(numbers, size, kind, bool(size) and random.random() < 0.3, *axes)

    def space(self):
        text = ",".join(map(str, sorted(self.frames)))
        axes = {"cameras": self.cameras, "eyes": self.eyes}
        return frames(text, self.size, kind=self.kind, adaptive=self.is_adaptive, **axes)


@dataclass(frozen=True)
class PlannedStep:
    wish: Wish
    layout: Layout | TaskSpace  # the space itself if it has no frames

    def space(self):
        return self.layout.space() if isinstance(self.layout, Layout) else self.layout


class Requester:
    """It does not hear the answers, so that it also asks for what cannot be."""

    def __init__(self, random, workers, ledger, most_frames):
        self.random, self.workers, self.most_frames = random, workers, most_frames
        self.books, self.runs = ledger.books, ledger.runs
        self.steps = {}  # by job id
        self._has_frames = random.random() < 0.7
        self._numbers = itertools.count(1)

    def queue(self, name, *, is_new=False):
        names = "timeout_seconds", "stall_timeout_seconds"
        limits = {it: self.random.choice([None] * 6 + OPTIONS[it]) for it in names}
        fields = {"farm_id": "default", "created_at": 0, "updated_at": 0, **limits}
        queue = Queue(id=name, name=name, max_concurrent_tasks=QUEUE_CAPS[name], **fields)
        return events.RecordSaved(queue, is_new)

    def submission(self, now, **given):
        random, job_id = self.random, f"job{next(self._numbers)}"
        steps = self._draw_steps()
        fields = {"owner": random.choice("ab"), "priority": random.choice([50, 50, 70])}
        fields |= self._options(random.choice([0, 0, 1, 2, 3]))
        if self.steps and random.random() < 0.25:
            fields["depends_on"] = (random.choice([*self.steps]),)
        if self.steps and self._has_frames and random.random() < 0.5:
            fields["depends_on_frames"] = (self._frame_dependency(),)
        if random.random() < 0.08:
            fields["status"] = JobStatus.PAUSED
        fields["queue_id"] = random.choice(["default"] * 4 + ["small"])
        self.steps[job_id] = steps
        spaces = [it.space() for it in steps]
        shapes = [
            (space.count, it.wish.requirements(), *self._some(range(order), 0.7))
            for order, (it, space) in enumerate(zip(steps, spaces, strict=True))
        ]
        event = submission(job_id, *shapes, now=now, **fields | given)
        for step, space in zip(event.job.steps, spaces, strict=True):
            step.chunking = space.chunking
            linked = self._some(step.depends_on, 0.75) if space.axes else ()
            step.frame_links = tuple(FrameLink(it, *random.choice(OFFSETS)) for it in linked)
        self._plan = event.content.steps[0].plan
        contents = tuple(StepContent(it, self._plan) for it in spaces)
        return with_fields(event, content=with_fields(event.content, steps=contents))

    def request(self, now):
        random = self.random
        if random.random() < 0.15:
            return self.submission(now)
        busy_ids = [it.id for it in self.books.values() if it.status == JobStatus.RUNNING]
        job_id = random.choice([*self.steps, *busy_ids, *busy_ids])
        if job_id in self.books and random.random() < 0.5:
            by_frame = [self._skip, self._skip, self._replan, self._replan] * self._has_frames
            steer = random.choice([self._edit, self._requeue, self._requeue, *by_frame])
            return steer(self.books[job_id])
        name, order = random.choice(self.workers).name, random.randrange(len(self.steps[job_id]))
        live = [*self.books[job_id].steps[order].tasks] if job_id in self.books else []
        task = job_id, order, random.choice([0, *live])
        return random.choice(
            [
                events.JobCanceled(job_id),
                events.JobRetried(job_id),
                events.JobRetried(job_id),
                events.JobRetried(job_id),
                events.JobDeleted(job_id),
                change(job_id, paused=random.random() < 0.5),
                events.TaskCanceled(*task),
                events.TaskRetried(*task),
                events.WorkerSwitched(name, disabled=random.random() < 0.5),
                events.WorkerReleased(name),
                events.WorkerDeleted(name),
                self.queue(random.choice([*QUEUE_CAPS])),
            ]
        )

    def request_against(self, held, now):
        """One that races with the start of a held attempt, which few others happen to do."""
        random, book = self.random, self.books[held.step.job.id]
        step, made = book.steps[held.step.order], self.runs[held.id].pictures
        requests = [
            lambda: events.TaskCanceled(book.id, step.order, held.task_index),
            lambda: change(book.id, paused=True),
            *2 * [lambda: self.submission(now, priority=90, depends_on=(), depends_on_frames=())],
            lambda: self._replan(book),
            lambda: self._edit(book),
        ]
        for source, offsets in step.sources():
            needed = source.needed_for(made, offsets)
            tasks = IndexSet.of(*(index for index, its in source.tasks.items() if its & needed))
            requeue = events.TasksRequeued(source.job.id, {source.order: tasks})
            requests += 3 * [lambda event=requeue: event]
        return random.choice(requests)()

    def _some(self, items, chance):
        return [it for it in items if self.random.random() < chance]

    def _draw_steps(self):
        random, numbers = self.random, self._frames()
        count = random.choice([1, 1, 2, 2, 3])
        layouts = [
            Layout.draw(random, numbers if random.random() < 0.7 else self._frames())
            if self._has_frames
            else TaskSpace(self._frame_count())
            for _ in range(count)
        ]
        if self._has_frames and count > 1 and random.random() < 0.3:
            layouts[-1] = TaskSpace()
        return [PlannedStep(self._wish(), it) for it in layouts]

    def _frames(self):
        first, step = self.random.choice([-1, 1, 1, 3]), self.random.choice([1, 1, 1, 2, 3])
        return frozenset(range(first, first + step * self._frame_count(), step))

    def _frame_count(self):
        return self.random.randint(self.most_frames - 5, self.most_frames)

    def _wish(self):
        """Mostly one that can be met, since little can go wrong with the others."""
        for _ in range(4):
            wish = Wish.draw(self.random)
            if any(wish.is_met_by(it.machine) for it in self.workers):
                break
        return wish

    def _options(self, count):
        names = self.random.sample([*OPTIONS], count)
        if "hold" in names and self.random.random() < 0.9:
            names.append("scout")
        return {name: self.random.choice(OPTIONS[name]) for name in names}

    def _frame_dependency(self):
        first, last = self.random.choice(OFFSETS)
        job_id = self.random.choice([*self.steps])
        return f"{job_id} {first} {last}" if first or last else job_id

    def _patch(self):
        random = self.random
        options = self._options(random.choice([0, 1, 1, 2]))
        if random.random() < 0.15:
            options["depends_on"] = tuple(random.sample([*self.steps], random.randint(0, 1)))
        if self._has_frames and random.random() < 0.25:
            count = random.randint(0, 2)
            options["depends_on_frames"] = tuple(self._frame_dependency() for _ in range(count))
        return JobPatch(
            options=options,
            unset=tuple(self._some([it for it in OPTIONS if it not in options], 0.1)),
            queue_id=random.choice([None] * 6 + [*QUEUE_CAPS]),
            paused=random.choice([None] * 10 + [True, False]),
        )

    def _edit(self, book):
        return events.JobChanged(book.id, self._patch())

    def _replan(self, book):
        """Other parameters, which may change its frames, its chunks or its other axes."""
        random, steps = self.random, self.steps[book.id]
        more = set(random.sample(range(-2, 11), random.choice([0, 1, 2, 3])))
        fewer = set(random.sample(range(-1, 7), random.choice([0, 0, 2, 4])))
        for order, step in enumerate(steps):
            if isinstance(old := step.layout, Layout) and random.random() < 0.8:
                new = Layout.draw(random, old.frames) if random.random() < 0.4 else old
                if random.random() < 0.9:
                    new = replace(new, cameras=old.cameras, eyes=old.eyes)
                numbers = (old.frames | more) - fewer or old.frames
                steps[order] = replace(step, layout=replace(new, frames=numbers))
        wanted = tuple(
            events.WantedStep(StepContent(it.space(), self._plan), it.wish.requirements())
            for it in steps
        )
        replan = events.Replan(book.revision, {"Name": str(book.revision)}, wanted)
        patch = self._patch() if random.random() < 0.25 else JobPatch()
        return events.JobChanged(book.id, patch, replan)

    def _skip(self, book):
        choices = [(it, it.pictures - it.done) for it in book.steps]
        going = [it for it in self.runs.values() if it.is_going and it.step.job is book]
        step, made = self.random.choice(choices + 3 * [(it.step, it.pictures) for it in going])
        numbers = sorted(frames_in(made)) or [1]
        text = ",".join(map(str, self._some(numbers, 0.5) or numbers[:1]))
        return events.FramesSkipped(book.id, text, self.random.choice([None, step.order]))

    def _requeue(self, book):
        step = self.random.choice(book.steps)
        named = {step.order: self._some(step.tasks, 0.5)}
        numbers = frames_in(it for index in named[step.order] for it in step.tasks[index])
        for later in book.steps[step.order + 1 :] if self.random.random() < 0.4 else ():
            tasks = [index for index, its in later.tasks.items() if frames_in(its) & numbers]
            named |= {later.order: tasks} if tasks else {}
        return events.TasksRequeued(book.id, {at: IndexSet.of(*it) for at, it in named.items()})
