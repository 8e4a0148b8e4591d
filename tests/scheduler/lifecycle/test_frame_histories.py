"""Random jobs that follow each other's frames, against a model that lists what each task needs."""

from contextlib import closing, suppress
from random import Random

import pytest

from sqi.errors import SqiError
from sqi.model.frames.frame_links import FrameLink, split_offsets
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.store import schema
from sqi.store.load import load_jobs
from sqi.store.migrate import migrate
from sqi.store.sqlite import SqliteDatabase
from tests.support.frame_bench import FrameBench
from tests.support.listed_frames import draw_offsets, draw_space, listed_frames, listed_needs


class Model:
    """A task is (job id, step order, index)."""

    def __init__(self, seed, database):
        with database.writing() as connection:
            for table in (schema.jobs, schema.workers):
                connection.execute(table.delete())
        random = self.random = Random(seed)
        self.bench = FrameBench(database, random.randint(1, 3), max_attempts=random.randint(1, 2))
        self.needs, self.frames = {}, {}
        self.made_from = {}  # by task: the attempts that had made its inputs when it last started
        self.made_by = {}
        self.job_ids = []
        for job_id in "abc":
            self._submit(job_id)

    def _submit(self, job_id):
        random, steps = self.random, []
        others = [it for it in self.job_ids if random.random() < 0.6]
        entries = tuple("{} {} {}".format(it, *draw_offsets(random)) for it in others)
        for order in range(random.randint(1, 3)):
            space = draw_space(random, most_frames=4, most_parts=2)
            frames = self.frames[job_id, order] = listed_frames(space)
            self.needs |= {(job_id, order, it): set() for it in frames}
            before = [
                FrameLink(it, *draw_offsets(random)) if random.random() < 0.75 else it
                for it in range(order)
                if random.random() < 0.7
            ]
            for link in before:
                if isinstance(link, FrameLink):
                    offsets = link.first_offset, link.last_offset
                    self._link((job_id, link.step_order), (job_id, order), offsets)
                else:
                    self._link((job_id, link), (job_id, order), (-100, 100))
            for other_id, *offsets in map(split_offsets, entries):
                for source in [it for it in self.frames if it[0] == other_id]:
                    self._link(source, (job_id, order), offsets)
            steps.append((space, *before))
        self.job_ids.append(job_id)
        self.bench.start(job_id, *steps, depends_on_frames=entries, priority=random.randint(1, 3))

    def _link(self, source, target, offsets):
        for task, its in listed_needs(self.frames[source], self.frames[target], offsets).items():
            self.needs[*target, task].update((*source, it) for it in its)

    def play(self):
        for _ in range(60):
            with suppress(SqiError):
                self._act()
            self._check()
        for job_id in self.job_ids:
            self._drain()
            self.bench.do(events.JobRetried(job_id))
        self._drain()
        assert self.bench.statuses(*self.job_ids) == ["completed"] * 3
        assert not self.bench.state.dependent_jobs

    def _drain(self):
        self._check()
        while running := self.bench.running():
            self._finish(running[0], Outcome.SUCCEEDED)
            self._check()

    def _finish(self, attempt, outcome):
        self.bench.finish(attempt, outcome)
        if attempt.outcome == Outcome.SUCCEEDED:
            self.made_by |= dict.fromkeys(tasks_of(attempt), attempt.id)

    def _act(self):
        random, bench, dice = self.random, self.bench, self.random.random()
        task = random.choice([*self.needs])
        if dice < 0.75 and bench.running():
            outcomes = [Outcome.SUCCEEDED] * 6 + [Outcome.FAILED]
            self._finish(random.choice(bench.running()), random.choice(outcomes))
        elif dice < 0.8:
            bench.restart()
        elif dice < 0.9:
            self._requeue(task)
        else:
            retries = [events.JobRetried(task[0]), events.TaskRetried(*task)] * 2
            bench.do(
                random.choice([*retries, events.JobCanceled(task[0]), events.TaskCanceled(*task)])
            )

    def _requeue(self, task):
        jobs, named = self._jobs(), {task[1]: IndexSet.of(task[2])}
        done = succeeded(jobs)
        unwanted = {it.id for it in jobs if it.status == "canceled" and not it.cancel_reason}
        void = {task} & done
        for other, its in self.needs.items():  # each comes after all that it needs
            if its & void and (other[0] not in unwanted or other[0] == task[0]):
                void.add(other)
        preview = self.bench.do(events.RequeuePreviewed(task[0], named))
        count = self.bench.do(events.TasksRequeued(task[0], named))
        assert count == sum(len(it.tasks) for it in preview)
        lost = done - succeeded(self._jobs())
        assert lost >= void & done, "something that was made from the frame stays"
        assert task not in done or lost == void & done, "more runs again than was made from it"

    def _jobs(self):
        return load_jobs(self.bench.database, self.job_ids)

    def _check(self):
        done = succeeded(self._jobs())
        for attempt in (it for it in self.bench.running() if not it.stopping):
            for task in tasks_of(attempt):
                assert self.needs[task] <= done, "a task runs without its frames"
                inputs = {self.made_by[it] for it in self.needs[task]}
                assert self.made_from.setdefault((attempt.id, task), inputs) == inputs
        for job in self.bench.state.jobs.values():
            for step in job.steps:
                for index in step.blocked:
                    assert self.needs[job.id, step.order, index] - done, "a task waits for nothing"
        if not self.bench.running():
            for job in self.bench.state.jobs.values():
                assert job.options.depends_on_frames, "a job waits for itself"
                assert "failed" in self.bench.statuses(*self.job_ids), "a job waits without end"


def tasks_of(attempt):
    return [(attempt.step.job.id, attempt.step.order, it) for it in attempt.task_indices]


def succeeded(jobs):
    return {(job.id, it.order, task) for job in jobs for it in job.steps for task in it.succeeded}


@pytest.mark.parametrize(
    "seeds", [range(5), pytest.param(range(5, 60), marks=pytest.mark.slow)], ids=str
)
def test_no_task_starts_early_waits_in_vain_or_outlives_its_inputs(seeds, tmp_path):
    with closing(SqliteDatabase(tmp_path / "sqi.db")) as database:
        migrate(database)
        for seed in seeds:
            try:
                Model(seed, database).play()
            except Exception as error:
                error.add_note(f"Its seed is {seed}")
                raise
