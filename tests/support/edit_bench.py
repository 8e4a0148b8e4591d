"""A farm driven by hand and stored after each batch, for jobs whose frames change."""

from itertools import chain

from msgspec.structs import replace

from sqi.model.frames.frame_ranges import read_ranges
from sqi.model.frames.frame_runs import united
from sqi.model.job_options import JobPatch
from sqi.model.listing import PageRequest
from sqi.model.states import Outcome
from sqi.model.task_report import ReportedOutput, ReportedWarning, TaskReport
from sqi.model.task_space import (
    Axis,
    ContiguousChunks,
    Listed,
    Numbers,
    Run,
    TaskSpace,
    with_adaptive_chunks,
)
from sqi.scheduler import effects, events, machine
from sqi.scheduler.entities import StepContent
from sqi.scheduler.state import SchedulerState
from sqi.store.commit import commit
from sqi.store.load import load_jobs, load_state
from sqi.store.outputs import list_outputs
from tests.support.builders import Bench, needs, submission


def frames(text, size=None, *, kind=ContiguousChunks, cameras="", eyes="", adaptive=False):
    """Camera x Frame x Eye. Each letter is a camera or an eye."""
    runs = united(read_ranges(text))
    values = Numbers(tuple(Run(run.start, len(run), run.step) for run in runs))
    if kind is Listed:
        values = Listed(tuple(str(frame) for run in runs for frame in run))
    elif size:
        values = kind(values, size)
    stride = len(eyes) or 1
    axes = [Axis("Frame", "CHUNK[INT]" if size else "INT", values, stride)]
    if cameras:
        axes.insert(0, Axis("Camera", "STRING", Listed(tuple(cameras)), stride * values.count))
    if eyes:
        axes.append(Axis("Eye", "STRING", Listed(tuple(eyes))))
    space = TaskSpace(values.count * stride * (len(cameras) or 1), tuple(axes))
    return with_adaptive_chunks(space, "Frame", 1.0) if adaptive else space


def pictures(space, index, count=1):
    """What a task renders, found by listing it: each frame after the other parameters' values."""
    values = {name: it.value for name, it in space.parameters(index, count).items()}
    listed = chain(*read_ranges(values.pop("Frame", "0")))
    return [("".join(values.values()), frame) for frame in listed]


class EditBench(Bench):
    """It has one job, which is named `job`."""

    def __init__(self, database, **policy):
        super().__init__(**{"retry_delay_s": 0, "other_worker_wait_s": 0} | policy)
        self.database = database
        self.history = []
        self.ends = []
        self._restart_count = 0
        commit(database, [it for it in self.state.effects if isinstance(it, effects.Change)])

    @property
    def job(self):
        return self.state.jobs.get("job") or load_jobs(self.database, ["job"])[0]

    def do(self, event=None):
        if isinstance(event, events.JobEvent) and "job" not in self.state.jobs:
            machine.restore(self.state, [], [self.job], self.now)
        answer = super().do(event)
        for job, warnings in commit(self.database, self.sent(effects.Change)).items():
            job.warnings = warnings
        entries = (it.entry for it in self.sent(effects.AddHistory))
        self.history += [(it.action, it.detail) for it in entries if it.subject_id == "job"]
        self.ends += [it.end.status for it in self.sent(effects.JobEnded)]
        return answer

    def restart(self):
        held = {
            name: self.running(name) for name, it in self.state.workers.items() if it.connection
        }
        stored = load_state(self.database)
        self._restart_count += 1
        prefix = f"after{self._restart_count}"
        self.state = SchedulerState(self.state.policy, prefix, catalog=stored.catalog)
        machine.restore(self.state, stored.workers, stored.jobs, self.now)
        for name, attempts in held.items():
            self.join(name, holding=attempts)

    def start(self, *steps, **fields):
        """Each step is its space, or its space and the orders that it depends on."""
        steps = [it if isinstance(it, tuple) else (it,) for it in steps]
        shapes = ((space.count, needs(), *rest) for space, *rest in steps)
        event = submission("job", *shapes, now=self.now, **fields)
        self._plan = event.content.steps[0].plan
        for step, (space, *_) in zip(event.job.steps, steps, strict=True):
            step.chunking = space.chunking
        contents = tuple(StepContent(space, self._plan) for space, *_ in steps)
        self.do(replace(event, content=replace(event.content, steps=contents)))

    def edit(self, *spaces, requirements=None, **patch):
        replan = None
        if spaces:
            contents = (StepContent(space, self._plan) for space in spaces)
            wanted = tuple(events.WantedStep(it, requirements or needs()) for it in contents)
            values = {"Name": "value"}
            replan = events.Replan(self.job.revision, values, wanted, earlier_parameters=values)
        return self.do(events.JobChanged("job", JobPatch(**patch), replan))

    def skip(self, text, step_order=None):
        return self.do(events.FramesSkipped("job", text, step_order))

    def end(self, attempt, outcome=Outcome.SUCCEEDED, warning=""):
        """Whatever its outcome, it has announced all its frames."""
        made = pictures(attempt.step.space, attempt.task_index, attempt.task_count)
        outputs = tuple(ReportedOutput(at, f"/{name}/{at}", 1) for name, at in made)
        doubts = (ReportedWarning("task", warning, tuple(at for _, at in made)),) * bool(warning)
        connection = self.state.workers[attempt.worker_id].connection
        event = events.AttemptFinished(attempt.worker_id, connection, attempt.id, outcome)
        self.do(replace(event, report=TaskReport(outputs, doubts)))

    def drain(self):
        """The frames of each attempt that it lets succeed."""
        rendered = []
        while running := self.running():
            if not running[0].stopping:
                rendered.append(self.frames_of(running[0]))
            self.end(running[0])
        return rendered

    def frames_of(self, attempt):
        values = attempt.step.space.parameters(attempt.task_index, attempt.task_count)
        return values["Frame"].value if values else attempt.step.name

    def paths(self):
        return [it.path for it in list_outputs(self.database, "job", PageRequest(limit=10**5))[0]]

    def warned(self):
        [stored] = load_jobs(self.database, ["job"])
        assert stored.warnings == self.job.warnings
        return {it.kind: it.frames for it in stored.warnings}
