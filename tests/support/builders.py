"""Short ways to write the scheduler's inputs, and a farm driven by hand."""

import itertools

from sqi.model.catalog import FarmRecord, Queue, UsagePool
from sqi.model.job_options import OPTIONS, JobOptions, JobPatch
from sqi.model.matching.requirements import AmountNeed, AttributeNeed, Requirements
from sqi.model.plan import StepPlan
from sqi.model.profile import Gpu, Tag, WorkerProfile
from sqi.model.states import Outcome, PoolCounting
from sqi.model.task_space import TaskSpace
from sqi.scheduler import effects, events, machine
from sqi.scheduler.entities import Job, JobContent, Step, StepContent
from sqi.scheduler.explain.steps import explain_step
from sqi.scheduler.lifecycle.records import provide_defaults
from sqi.scheduler.state import Policy, SchedulerState
from sqi.server.service.reason_text import describe_reason
from tests.support.simulation.invariants import check_invariants

AMOUNT_NAMES = {
    "vcpu": "amount.worker.vcpu",
    "memory": "amount.worker.memory",
    "gpu": "amount.worker.gpu",
    "gpu_memory": "amount.worker.gpu.memory",
    "scratch": "amount.worker.disk.scratch",
}

# Every option, also one that is added later, with a value of its own that is not its default.
OTHER_OPTIONS = JobOptions(
    **{
        it.name: {bool: True, int: 60 + place, str: f"text{place}", tuple: ("a", "b")}[it.kind]
        for place, it in enumerate(OPTIONS)
    }
    | {"tasks_per_worker": "auto"}
)


def needs(*tags, attributes=None, amounts=None, pools=(), **short_amounts):
    """Requirements: tags that must be true, other attributes' anyOf, and amounts' min."""
    any_of = {f"attr.worker.tag.{tag}": ["true"] for tag in tags} | (attributes or {})
    minimums = {AMOUNT_NAMES[key]: value for key, value in short_amounts.items()} | (amounts or {})
    minimums |= {f"amount.worker.usagepool.{name}": 1 for name in pools}
    return Requirements(
        tuple(AttributeNeed(name, tuple(values)) for name, values in any_of.items()),
        tuple(AmountNeed(name, minimum) for name, minimum in minimums.items()),
    )


def profile(*tags, name="worker", cpu_count=4, ram_mb=16000, vram_mb=(), **more):
    """A profile. Tags are written `maya` for maya=true, or `key=value`."""
    pairs = (tag.split("=", 1) if "=" in tag else (tag, "true") for tag in tags)
    return WorkerProfile(
        name=name,
        tags={key: Tag(value, "auto") for key, value in pairs},
        cpu_count=cpu_count,
        ram_mb=ram_mb,
        gpus=tuple(Gpu(f"gpu{i}", "NVIDIA", "Card", size) for i, size in enumerate(vram_mb)),
        **more,
    )


def submission(job_id, *steps, now=0.0, chunking=None, **fields):
    """A JobSubmitted. Each step is (task count, requirements, *orders that it depends on)."""
    defaults = {"owner": "owner", "farm_id": "default", "queue_id": "default"}
    options = {it.name: fields.pop(it.name) for it in OPTIONS if it.name in fields}
    job = Job(
        options=JobOptions(**options),
        id=job_id,
        name=job_id,
        submitter="owner",
        template_format="yaml",
        created_at=now,
        updated_at=now,
        **defaults | fields,
    )
    job.steps = [
        Step(
            job=job,
            order=order,
            name=f"Step{order}",
            depends_on=tuple(depends_on),
            requirements=requirements,
            task_count=task_count,
            chunking=chunking,
            updated_at=now,
        )
        for order, (task_count, requirements, *depends_on) in enumerate(steps)
    ]
    plan = StepPlan(job_name=job_id, step_name="Step", script={}, symbols="")
    contents = tuple(StepContent(TaskSpace(it.task_count), plan) for it in job.steps)
    return events.JobSubmitted(job, JobContent("text", {"Name": "value"}, contents))


def change(job_id, *, paused=None, **options):
    return events.JobChanged(job_id, JobPatch(options=options, paused=paused))


def usage_pool(name, seats, counted_per="task"):
    return UsagePool(
        id=name,
        name=name,
        created_at=0.0,
        updated_at=0.0,
        max_concurrent=seats,
        counted_per=PoolCounting(counted_per),
    )


class Bench:
    """A scheduler that gets one event a batch, and has its invariants checked after each."""

    def __init__(self, **policy):
        self.state = SchedulerState(Policy(**policy), "attempt")
        self.now = 1000.0
        provide_defaults(self.state, self.now)
        self.effects = []
        self.started = []
        self._connections = itertools.count(1)

    def do(self, event=None):
        self.now += 0.001
        answer = machine.apply(self.state, event, self.now) if event else None
        self.effects = machine.conclude(self.state, self.now)
        self.started += self.sent_attempts()
        check_invariants(self.state, self.now)
        return answer

    def sent(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def sent_attempts(self):
        return [it.attempt for it in self.sent(effects.SendAssignment)]

    def wait(self, seconds):
        self.now += seconds
        self.do()

    def join(self, name, *tags, holding=(), incarnation="first", **hardware):
        self.do(
            events.WorkerConnected(
                worker_id=name,
                connection=next(self._connections),
                incarnation=incarnation,
                profile=profile(*tags, name=name, **hardware),
                attempt_ids=tuple(attempt.id for attempt in holding),
            )
        )
        return self.state.workers[name]

    def drop(self, name):
        self.do(events.WorkerDisconnected(name, self.state.workers[name].connection))

    def submit(self, job_id, *steps, **fields):
        event = submission(job_id, *steps, now=self.now, **fields)
        self.do(event)
        return event.job

    def ask(self, job, event):
        """A request about a job, which may have ended and left memory."""
        self.reload(job)
        return self.do(event)

    def reload(self, job):
        if job.id not in self.state.jobs:
            for step in job.steps:
                step.dependents.clear()
            machine.restore(self.state, [], [job], self.now)

    def finish(self, attempt, outcome=Outcome.SUCCEEDED, message=""):
        connection = self.state.workers[attempt.worker_id].connection
        self.do(
            events.AttemptFinished(attempt.worker_id, connection, attempt.id, outcome, 0, message)
        )

    def define_pool(self, name, seats, counted_per="task"):
        self._define(usage_pool(name, seats, counted_per))

    def define_farm(self, name, **fields):
        self._define(FarmRecord(id=f"{name}-id", name=name, created_at=0, updated_at=0, **fields))

    def define_queue(self, name, farm_id="default", **fields):
        times = {"created_at": 0, "updated_at": 0}
        self._define(Queue(id=name, name=name, farm_id=farm_id, **times, **fields))

    def _define(self, record):
        self.do(
            events.RecordSaved(record, self.state.catalog.find(type(record), record.id) is None)
        )

    def why(self, job, order=0):
        """The messages of a step's reasons by kind, the most telling first."""
        reasons = {}
        for reason in explain_step(self.state, job.steps[order], self.now):
            reasons.setdefault(reason.kind, describe_reason(reason))
        return reasons

    def running(self, name=None):
        workers = [self.state.workers[name]] if name else self.state.workers.values()
        return [attempt for worker in workers for attempt in worker.attempts.values()]

    def running_jobs(self, name=None):
        return [attempt.step.job.id for attempt in self.running(name)]
