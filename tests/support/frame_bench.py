"""A farm driven by hand whose ended jobs come back from the store, as in the server's loop."""

from msgspec.structs import replace

from sqi.model.frames.frame_links import FrameLink
from sqi.model.job_options import JobPatch
from sqi.model.states import Outcome
from sqi.scheduler import effects, events, machine
from sqi.scheduler.entities import StepContent
from sqi.scheduler.state import SchedulerState
from sqi.server.runtime.recall import recall_jobs
from sqi.store.commit import commit
from sqi.store.load import load_jobs, load_state
from tests.support.builders import Bench, needs, submission
from tests.support.listed_frames import listed_frames


class FrameBench(Bench):
    def __init__(self, database, worker_count=1, **policy):
        super().__init__(**{"retry_delay_s": 0, "max_attempts": 1, "quarantine_after": 0} | policy)
        self.database = database
        self.history = []
        self._restart_count = 0
        for number in range(worker_count):
            self.join(f"worker{number}")

    def do(self, event=None):
        recall_jobs(self.database, self.state, [event] if event else [], self.now)
        try:
            return super().do(event)
        except BaseException:
            self.effects = machine.conclude(self.state, self.now)
            raise
        finally:
            commit(self.database, self.sent(effects.Change))
            self.history += [it.entry for it in self.sent(effects.AddHistory)]

    def job(self, job_id):
        return self.state.jobs.get(job_id) or load_jobs(self.database, [job_id])[0]

    def statuses(self, *job_ids):
        return [self.job(it).status for it in job_ids]

    def restart(self):
        held = {name: self.running(name) for name in self.state.workers}
        stored = load_state(self.database)
        self._restart_count += 1
        prefix = f"after{self._restart_count}"
        self.state = SchedulerState(self.state.policy, prefix, catalog=stored.catalog)
        machine.restore(self.state, stored.workers, stored.jobs, self.now)
        for name, attempts in held.items():
            self.join(name, holding=attempts)

    def start(self, job_id, *steps, **fields):
        """Each step is a space, or that and its dependencies: orders, or FrameLinks."""
        steps = [it if isinstance(it, tuple) else (it,) for it in steps]
        shapes = [
            (space.count, needs(), *(getattr(it, "step_order", it) for it in before))
            for space, *before in steps
        ]
        event = submission(job_id, *shapes, now=self.now, **fields)
        self._plan = event.content.steps[0].plan
        for step, (space, *before) in zip(event.job.steps, steps, strict=True):
            step.chunking = space.chunking
            step.frame_links = tuple(it for it in before if isinstance(it, FrameLink))
        contents = tuple(StepContent(space, self._plan) for space, *_ in steps)
        self.do(replace(event, content=replace(event.content, steps=contents)))

    def edit(self, job_id, *spaces, **options):
        replan = None
        if spaces:
            wanted = tuple(events.WantedStep(StepContent(it, self._plan), needs()) for it in spaces)
            replan = events.Replan(self.job(job_id).revision, {}, wanted)
        self.do(events.JobChanged(job_id, JobPatch(options=options), replan))

    def drain(self, *failing):
        """Ends attempts until none runs. Returns the labels of those that were not stopped."""
        labels = []
        while running := self.running():
            attempt = running[0]
            labels += [] if attempt.stopping else [label(attempt)]
            self.finish(attempt, Outcome.FAILED if label(attempt) in failing else Outcome.SUCCEEDED)
        return labels

    def told(self, job_id):
        entries = (it for it in self.history if it.subject_id == job_id)
        return [(it.action, it.detail) for it in entries]


def label(attempt):
    """Such as `comp.0:12`: the job, the step's order and the first frame."""
    step = attempt.step
    name = f"{step.job.id}.{step.order}"
    if not (step.space.axes or step.space.parts):
        return name
    return f"{name}:{min(listed_frames(step.space)[attempt.task_index])}"
