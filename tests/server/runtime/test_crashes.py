"""Whatever the server has acknowledged outlives kill -9, whenever that comes."""

import random
import sys
import threading
from contextlib import suppress

import httpx
import pytest

from tests.support.farm import TERMINAL, TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import SMALL, GatedTask

pytestmark = [
    pytest.mark.own_server,
    pytest.mark.skipif(sys.platform != "linux", reason="checks Linux's process trees"),
]

LINE_COUNT = 40
TALKER = f"""
import os, time
with open(os.environ["RUNS"], "a") as runs:
    print("{{{{Param.Serial}}}}", file=runs)
for number in range({LINE_COUNT}):
    print(number)
    time.sleep(0.02)
"""
WHOLE_LOG = "".join(f"{number}\n" for number in range(LINE_COUNT))
MOST_AT_WORK = 3


class Flow:
    """Submits and cancels without pause, and remembers what the server has answered."""

    def __init__(self, farm, seed):
        self.farm = farm
        self.random = random.Random(seed)
        self.serial = 0
        self.submitted, self.canceled, self.completed = set(), set(), set()
        self.maybe_canceled = set()
        self.serials = {}  # of the jobs that the worker can run
        self.idle = []

    def run_until_the_server_dies(self):
        with suppress(httpx.TransportError):
            while True:
                at_work = [
                    job_id
                    for job_id in self.serials
                    if job_id not in self.completed | self.maybe_canceled
                ]
                self.submit(is_runnable=len(at_work) < MOST_AT_WORK)
                if self.idle and self.random.random() < 0.5:
                    self.cancel(self.idle.pop())
                for job_id in at_work:
                    if self.farm.get(f"/jobs/{job_id}")["status"] == "completed":
                        self.completed.add(job_id)
                    elif self.random.random() < 0.01:
                        self.cancel(job_id)

    def submit(self, is_runnable):
        self.serial += 1
        needs = None if is_runnable else {"attr.worker.tag.absent": ["true"]}
        template = job_template(
            python_step(TALKER, amounts=SMALL, attributes=needs),
            parameterDefinitions=[{"name": "Serial", "type": "INT", "default": self.serial}],
        )
        job_id = self.farm.submit(template)
        self.submitted.add(job_id)
        if is_runnable:
            self.serials[job_id] = str(self.serial)
        else:
            self.idle.append(job_id)

    def cancel(self, job_id):
        self.maybe_canceled.add(job_id)
        status = self.farm.api.post(f"/jobs/{job_id}/cancel").status_code
        assert status in (204, 409)
        if status == 204:
            self.canceled.add(job_id)

    def check_what_was_acknowledged(self):
        statuses = {}
        while page := self.farm.get("/jobs", limit=1000, offset=len(statuses))["items"]:
            statuses |= {job["id"]: job["status"] for job in page}
        assert self.submitted <= statuses.keys()
        assert {statuses[job_id] for job_id in self.canceled} <= {"canceled"}
        assert {statuses[job_id] for job_id in self.completed} <= {"completed"}


@pytest.mark.parametrize(
    ("seed", "kill_count"), [(1, 3), pytest.param(2, 20, marks=pytest.mark.slow)]
)
def test_kills_under_a_flow_of_work_lose_and_repeat_nothing(farm, seed, kill_count):
    runs_file = farm.root / "runs"
    farm.start_worker(env={"RUNS": str(runs_file)})
    long_task = GatedTask(farm)
    flow, moments = Flow(farm, seed), random.Random(seed)
    for _ in range(kill_count):
        farm.wait_for_worker("worker")
        flow.submit(is_runnable=False)  # a server's first submission is slow
        flow.cancel(flow.idle.pop())
        killer = threading.Timer(moments.uniform(0.3, 2), farm.server.kill)
        killer.start()
        flow.run_until_the_server_dies()
        killer.join()
        assert farm.server.wait() == -9
        farm.start_server()
        flow.check_what_was_acknowledged()

    long_task.open()
    farm.wait_for_job(long_task.job_id)
    assert (len(long_task.runs), long_task.outcomes) == (1, ["succeeded"])
    assert farm.log(long_task.id) == "waiting\npassed\n"
    undisturbed = flow.serials.keys() - flow.maybe_canceled
    assert undisturbed
    assert flow.canceled
    for job_id in undisturbed:
        farm.wait_for_job(job_id)
        [task] = farm.tasks(job_id)
        outcomes = [attempt["outcome"] for attempt in farm.attempts(task["id"])]
        # An assignment that was committed and never sent comes back as "returned".
        assert [outcome for outcome in outcomes if outcome != "returned"] == ["succeeded"]
        assert farm.log(task["id"]) == WHOLE_LOG
    for job_id in flow.canceled & flow.serials.keys():
        wait_until(lambda job_id=job_id: has_stopped(farm, job_id), "the cancel to be carried out")
    runs = runs_file.read_text().split()
    assert len(runs) == len(set(runs))
    assert {flow.serials[job_id] for job_id in undisturbed} <= set(runs)
    flow.check_what_was_acknowledged()
    assert "Traceback" not in farm.output("server") + farm.output("worker")


def has_stopped(farm, job_id):
    attempts = farm.get(f"/jobs/{job_id}/attempts")["items"]
    has_ended = farm.get(f"/jobs/{job_id}")["status"] in TERMINAL
    return has_ended and all(attempt["outcome"] for attempt in attempts)


def test_second_server_on_one_data_directory_is_told_so(farm):
    arguments = ("serve", "--data-dir", farm.server_dir, "--listen", "127.0.0.1:0")
    assert farm.spawn("second", "sqi-server", *arguments).wait(TIMEOUT_S) == 2
    [line] = farm.output("second").splitlines()
    assert f"another sqi-server already uses {farm.server_dir}" in line
    assert (farm.server_dir / "url").read_text().strip() == farm.url
    farm.submit(job_template(python_step("pass")))
