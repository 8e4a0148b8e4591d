"""Drives a supervisor, with real runners and real tasks, from plain test code."""

import asyncio
import json
import time

from msgspec.structs import replace

from sqi.model.matching.capacity import Allotment
from sqi.model.profile import WorkerProfile
from sqi.protocol.link import Assign
from sqi.templates.prepare import prepare_job
from sqi.worker.execution.supervisor import Supervisor
from sqi.worker.execution.task_environment import set_up_task
from tests.support.farm import TIMEOUT_S, job_template
from tests.support.gates import is_living


def shell_step(script, name="Work", **action):
    run = {"command": "sh", "args": ["-c", script], **action}
    return {"name": name, "script": {"actions": {"onRun": run}}}


def environment(name, enter="true", leave="true"):
    actions = {"onEnter": enter, "onExit": leave}
    actions = {
        key: {"command": "sh", "args": ["-c", text]} for key, text in actions.items() if text
    }
    return {"name": name, "script": {"actions": actions}}


def living(pids):
    return [pid for pid in pids if is_living(pid)]


def assignment(attempt_id, step, task_parameters=None, *, cpu_count=3, fail=(), retry=(), **job):
    plan = prepare_job(json.dumps(job_template(step, **job)), {}).steps[0].plan
    return Assign(
        attempt_id=attempt_id,
        job_id="job",
        step_id=step["name"],
        task_id="task",
        plan=replace(plan, fail_patterns=tuple(fail), retry_patterns=tuple(retry)),
        task_parameters=task_parameters or {},
        allotment=Allotment(reserved={}, cpu_count=cpu_count, ram_mb=700),
    )


class Bench:
    def __init__(self, data_dir, **options):
        self.data_dir = data_dir
        self.loop = asyncio.new_event_loop()
        self.supervisor = Supervisor(data_dir, **options)
        self.count = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.loop.run_until_complete(self.supervisor.close())
        self.loop.close()
        # However its attempts ended, it must remember none of them, and no runner.
        kept = [it for it in vars(self.supervisor).values() if isinstance(it, dict | list | set)]
        assert [it for it in kept if it] == [self.supervisor.variables]

    def call(self, function, *arguments):
        async def in_loop():
            return function(*arguments)

        return self.loop.run_until_complete(in_loop())

    def start(self, step, after=None, **more):
        """`after` is an attempt that the server acknowledges in the same frame."""
        return self.start_assigned(assignment("", step, **more), after)

    def start_assigned(self, assign, after=None):
        self.count += 1
        assign = replace(assign, attempt_id=f"a{self.count}")
        attempt = Attempt(self, assign.attempt_id)
        setup = set_up_task(assign, WorkerProfile(name="bench"), ())

        def frame():
            work = self.supervisor.start(assign, setup, attempt.spool, attempt.progress.append)
            if after:
                self.supervisor.release_session(after.id)
            return work

        attempt.work = self.call(frame)
        return attempt

    def run(self, step, **more):
        return self.start(step, **more).finish()

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline
            self.loop.run_until_complete(asyncio.sleep(0.01))


class Attempt:
    def __init__(self, bench, attempt_id):
        self.bench = bench
        self.id = attempt_id
        self.spool = bench.data_dir / f"{attempt_id}.log"
        self.progress = []

    @property
    def log(self):
        return self.spool.read_text() if self.spool.exists() else ""

    @property
    def pids(self):
        return [int(line) for line in self.log.splitlines() if line.isdigit()]

    def wait_for(self, text):
        self.bench.until(lambda: text in self.log)
        return self

    def wait_for_result(self):
        self.bench.until(self.work.result.done)
        self.result = self.work.result.result()
        return self

    def wait_until_left(self):
        self.bench.until(self.work.session_left.done)
        message = self.result.message or self.work.session_left.result()
        self.ending = (self.result.outcome, self.result.exit_code, message)
        return self

    def finish(self):
        """As the last task of its step."""
        self.wait_for_result()
        self.bench.supervisor.end_session(self.id)
        return self.wait_until_left()
