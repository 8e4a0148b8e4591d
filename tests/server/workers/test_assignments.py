"""What an assignment tells a worker: the job's identity, the attempt's number, and the plan."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sqi.model.matching.capacity import Allotment
from sqi.model.plan import StepPlan
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.protocol import link as wire
from sqi.protocol.plan_memory import PlanMemory
from sqi.server.workers.attempt_numbers import AttemptNumbers
from tests.support.farm import job_template, python_step, wait_until
from tests.support.raw_link import enroll, hello, open_link
from tests.support.scripted_workers import ScriptedWorker, ScriptedWorkers

ASSIGN = wire.Assign(
    "a", "job", "step", "task", None, {}, Allotment(reserved={}, cpu_count=1, ram_mb=1)
)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), min_size=40, max_size=200))
def test_a_worker_restores_every_plan_whatever_the_order_of_steps_and_edits(sends):
    server, worker, plans = PlanMemory(), PlanMemory(), {}
    for number, (step, is_edited) in enumerate(sends):
        if is_edited or step not in plans:
            plans[step] = StepPlan(job_name="", step_name="", script={"n": number}, symbols="")
        assign = replace(ASSIGN, step_id=str(step), plan=plans[step])
        (received,) = wire.decode_server_frame(wire.encode_frame([server.abridge(assign)]))
        assert worker.restore(received) == assign


@pytest.mark.parametrize("remembers_plans", [True, False])
def test_a_plan_is_left_out_only_for_a_worker_that_has_it_and_remembers(farm, remembers_plans):
    greeting = hello(remembers_plans=remembers_plans)
    with open_link(farm, enroll(farm)["credential"], greeting) as link:
        farm.submit(job_template(python_step("pass", frames="1-2")))
        first, second = (ScriptedWorker(link, "").finish_next() for _ in range(2))
    assert first.plan.script
    assert second.plan.script == ({} if remembers_plans else first.plan.script)


class Numbering:
    """One step of 1,000 tasks, and the attempts that are stored for it."""

    def __init__(self):
        job = SimpleNamespace(id="job")
        self.step = SimpleNamespace(job=job, order=0, waiting=IndexSet([range(1000)]))
        self.stored, self.query_count = [], 0
        self.numbers = AttemptNumbers(self._list)

    async def _list(self, _job_id, _order, indices):
        self.query_count += 1
        return {index: [it for it in self.stored if index in it.task_indices] for index in indices}

    def assign(self, index, count=1):
        tasks = range(index, index + count)
        attempt = SimpleNamespace(
            id=len(self.stored), step=self.step, task_index=index, task_indices=tasks
        )
        self.stored.append(attempt)
        self.step.waiting.subtract(IndexSet([tasks]))
        return asyncio.run(self.numbers.number_of(attempt))

    def requeue(self):
        self.step.waiting = IndexSet([range(1000)])


def test_first_attempts_need_no_query_and_later_ones_share_one():
    tasks = Numbering()
    tasks.numbers.note_unstarted("job")
    assert [tasks.assign(999), tasks.assign(0, count=50), tasks.assign(50)] == [1, 1, 1]
    assert tasks.query_count == 0

    tasks.requeue()
    assert [tasks.assign(index) for index in range(53)] == [2] * 51 + [1, 1]
    assert tasks.query_count == 1


def test_a_count_that_was_read_ahead_is_not_used_once_the_task_has_run():
    tasks = Numbering()
    assert [tasks.assign(0), tasks.assign(1, count=3)] == [1, 1]
    tasks.requeue()
    assert tasks.assign(2) == 2
    tasks.stored.pop()  # it was only held, and is taken back
    assert tasks.assign(2) == 2


@pytest.mark.own_server
def test_the_number_is_the_apis_after_a_retry_a_requeue_and_a_restart(farm):
    job_id = farm.submit(job_template(python_step("pass")), retry_delay_seconds=0)
    again = {"task_ids": [f"{job_id}.0.0"]}
    with ScriptedWorkers(farm) as workers:
        worker = workers.join("oak")
        sent = [worker.finish_next(Outcome.RETURNED), worker.finish_next()]
        farm.api.post(f"/jobs/{job_id}/requeue", json=again).raise_for_status()
        sent.append(worker.finish_next())
    farm.api.post(f"/jobs/{job_id}/requeue", json=again).raise_for_status()
    farm.server.kill()
    farm.server.wait()
    farm.start_server()
    with ScriptedWorkers(farm) as workers:
        sent.append(workers.join("elm").finish_next())

    listed = {it["id"]: it["attempt_number"] for it in farm.attempts(f"{job_id}.0.0")}
    assert [it.attempt_number for it in sent] == [listed[it.attempt_id] for it in sent]
    assert sent[-1].attempt_number >= 4


def test_a_chunk_counts_as_an_attempt_of_each_of_its_tasks_in_every_list(farm):
    chunks = {"defaultTaskCount": 3, "targetRuntimeSeconds": 60, "rangeConstraint": "CONTIGUOUS"}
    frames = {"name": "Frame", "type": "CHUNK[INT]", "range": "1-3", "chunks": chunks}
    step = python_step("pass", parameterSpace={"taskParameterDefinitions": [frames]})
    job_id = farm.submit(job_template(step, extensions=["TASK_CHUNKING"]), retry_delay_seconds=0)
    with ScriptedWorkers(farm) as workers:
        worker = workers.join("oak")
        sent = [worker.finish_next(Outcome.FAILED), *(worker.finish_next() for _ in range(3))]

    assert [it.attempt_number for it in sent] == [1, 2, 2, 2]
    listed = farm.get(f"/jobs/{job_id}/attempts")["items"]
    assert [it["attempt_number"] for it in listed] == [1, 2, 2, 2]
    assert farm.get(f"/attempts/{sent[-1].attempt_id}")["attempt_number"] == 2


def test_each_task_of_a_session_sees_its_own_identity(farm):
    code = """import json, os, sys
names = "JOB_ID JOB_NAME JOB_OWNER JOB_PROJECT TASK_ID ATTEMPT".split()
print("seen", json.dumps([os.environ[f"SQI_{name}"] for name in names]))
sys.exit({{Task.Param.Frame}} == 3 and os.environ["SQI_ATTEMPT"] == "1")
"""
    name = "Ann's $HOME — 映画"
    template = job_template(python_step(code, frames="1-3"), name=name)
    job_id = farm.submit(template, owner="ann", project="ads", retry_delay_seconds=0)
    farm.start_worker(env={"SQI_TASK_ID": "the worker's own"})
    farm.wait_for_job(job_id)
    for index, number in enumerate("112"):
        task_id = f"{job_id}.0.{index}"
        line = wait_until(lambda it=task_id: farm.log(it).partition("seen ")[2], "the log")
        assert json.loads(line.splitlines()[0]) == [job_id, name, "ann", "ads", task_id, number]
