"""Random edits, skips and mishaps, against a model that lists every picture."""

import random
from collections import Counter

import pytest

from sqi.errors import InputError
from sqi.model.frames.frame_sets import read_frames
from sqi.model.frames.frames import frame_ranges_of, parse_frames
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, Outcome
from sqi.model.task_space import ContiguousChunks, Listed, NoncontiguousChunks
from sqi.scheduler import events
from tests.support.edit_bench import EditBench, frames, pictures

WORKERS = ("a", "b", "c")


class Trial:
    def __init__(self, database, seed):
        self.random = random.Random(seed)
        self.bench = EditBench(database, max_attempts=2, quarantine_after=0)
        self.variants = {
            "cameras": self.random.choice(["", "", "A", "ABC"]),
            "eyes": self.random.choice(["", "", "lr"]),
        }
        self.kind = self.random.choice([ContiguousChunks, NoncontiguousChunks, Listed, None] * 2)
        self.text = self.some_frames()
        self.known = {}  # each task's pictures, which must never change
        self.lost = {}
        self.wanted = self.space()
        self.bench.start(self.wanted)
        for name in WORKERS:
            self.bench.join(name)

    @property
    def step(self):
        return self.bench.job.steps[0]

    def some_frames(self):
        def part():
            first = self.random.randint(-3, 20)
            return (
                f"{first}-{first + self.random.randint(0, 12)}:{self.random.choice([1, 1, 2, 3])}"
            )

        return ",".join(part() for _ in range(self.random.randint(1, 2)))

    def space(self):
        if self.kind in (None, Listed):
            return frames(self.text, kind=self.kind, **self.variants)
        size, adaptive = self.random.choice([1, 3, 3, 4, 10]), self.random.random() < 0.25
        return frames(self.text, size, kind=self.kind, adaptive=adaptive, **self.variants)

    def states(self):
        step, states = self.step, {}
        for index in range(step.task_count):
            own = pictures(step.space, index)
            assert self.known.setdefault(index, own) == own
            if index in step.retired:
                continue
            names = ("skipped", "succeeded", "failed", "canceled")
            state = next((name for name in names if index in getattr(step, name)), "waiting")
            if index in step.running and not step.running[index].stopping:
                state = "running"
            assert not states.keys() & own, "a picture has two tasks"
            states |= dict.fromkeys(own, state)
        return states

    def wanted_pictures(self):
        return {it for index in range(self.wanted.count) for it in pictures(self.wanted, index)}

    def edit(self):
        self.text = self.random.choice(
            [self.text, self.some_frames(), f"{self.text},{self.some_frames()}"]
        )
        self.wanted = self.space()
        before, wanted = self.states(), self.wanted_pictures()
        self.bench.edit(self.wanted)
        begun = ("skipped", "succeeded", "running")
        kept = {it: state for it, state in before.items() if it in wanted or state in begun}
        self.expect(dict.fromkeys(wanted, "waiting") | kept)
        count = self.step.task_count
        self.bench.edit(self.wanted)
        assert self.step.task_count == count

    def skip(self):
        before = self.states()
        present = sorted({frame for _, frame in before})
        named = self.random.sample(present, min(len(present), self.random.randint(1, 4)))
        with pytest.raises(InputError, match="no task renders 99"):
            self.bench.skip(f"{named[0]},99")
        step, is_canceled = self.step, self.bench.job.status == JobStatus.CANCELED
        hit = {it for it in before if it[1] in named and before[it] not in ("succeeded", "skipped")}
        expected = dict(before)
        for index in step.all_tasks():
            attempt = step.running.get(index)
            together = attempt.task_indices if attempt and not attempt.stopping else [index]
            if any(it in hit for other in together for it in self.known[other]):
                for it in self.known[index]:
                    if before[it] == "running" or (before[it] == "failed" and not is_canceled):
                        expected[it] = "waiting"
        assert self.bench.skip(",".join(map(str, named))) == len({frame for _, frame in hit})
        self.expect(expected | dict.fromkeys(hit, "skipped"))

    def expect(self, expected):
        states = self.states()
        started = {it for it in states if (expected.get(it), states[it]) == ("waiting", "running")}
        assert states == expected | dict.fromkeys(started, "running")

    def end(self):
        if running := self.bench.running():
            outcome = self.random.choice([Outcome.SUCCEEDED, Outcome.FAILED])
            self.bench.end(self.random.choice(running), outcome, warning="doubtful")

    def requeue(self):
        task = self.random.choice(list(self.step.all_tasks()))
        self.bench.do(events.TasksRequeued("job", {0: IndexSet.of(task)}))

    def cancel(self):
        if unended := list(self.step.unended()):
            self.bench.do(events.TaskCanceled("job", 0, self.random.choice(unended)))

    def retry(self):
        self.bench.do(events.JobRetried("job"))

    def lose_or_return(self):
        name = self.random.choice(WORKERS)
        if name in self.lost:
            self.bring_back(name)
        else:
            self.lost[name] = self.bench.running(name)
            self.bench.do(events.WorkerLost(name))

    def bring_back(self, name):
        self.bench.join(name, holding=self.lost.pop(name))
        self.bench.join(name, holding=self.bench.running(name))  # it has stopped its strays

    def restart(self):
        before = self.states()
        self.bench.restart()
        self.expect(before)

    def check(self):
        states, step = self.states(), self.step
        assert self.wanted_pictures() <= states.keys()
        writers = Counter(
            it
            for attempt in self.bench.running()
            for it in pictures(step.space, attempt.task_index, attempt.task_count)
        )
        assert set(writers.values()) <= {1}, "a picture has two writers"
        paths = self.bench.paths()
        assert len(paths) == len(set(paths))
        done = {it for it, state in states.items() if state == "succeeded"}
        assert {f"/{name}/{frame}" for name, frame in done} <= set(paths)
        assert set(paths) <= {f"/{name}/{frame}" for name, frame in states}
        skipped = {frame for (_, frame), state in states.items() if state == "skipped"}
        warned = self.bench.warned()
        assert set(read_frames(warned.get("skipped", ""))) == skipped
        assert set(read_frames(warned.get("task", ""))) <= {frame for _, frame in states}
        listed = [frame for run in frame_ranges_of(step.space, step.all_tasks()) for frame in run]
        assert listed == sorted({frame for _, frame in states})

    def run(self, turn_count):
        weights = {self.end: 10, self.edit: 4, self.skip: 3, self.requeue: 2, self.cancel: 1}
        weights |= {self.retry: 1, self.lose_or_return: 1, self.restart: 2}
        for action in self.random.choices(list(weights), list(weights.values()), k=turn_count):
            action()
            self.check()
        for name in list(self.lost):
            self.bring_back(name)
        self.retry()
        left = [frame for (_, frame), it in self.states().items() if it in ("waiting", "running")]
        rendered = [frame for text in self.bench.drain() for frame in parse_frames(text)]
        assert sorted(rendered) == sorted(left)
        assert self.bench.job.status == JobStatus.COMPLETED
        self.check()


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(it, marks=pytest.mark.slow) for it in range(10, 60))]
)
def test_no_edit_or_skip_loses_or_repeats_a_picture(sqlite_database, seed):
    Trial(sqlite_database, seed).run(40)
