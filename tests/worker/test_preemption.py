"""`worker.preemptible`: a signal to every process costs no attempt, whoever hears it first."""

import asyncio
import signal
from contextlib import suppress

import psutil
import pytest

from sqi.model.states import Outcome
from sqi.protocol.link import Finished
from sqi.worker.preemption import Preemption
from tests.support.farm import TIMEOUT_S, freeze, job_template, python_step, wait_until
from tests.support.gates import SMALL, is_living, waiting_for

PREEMPTIBLE = {"SQI_WORKER_PREEMPTIBLE": "true"}
REACTIONS = {
    "dies": "signal.SIG_DFL",
    "exits 0": "lambda *_: os._exit(0)",
    "exits 1": "lambda *_: os._exit(1)",
    "ignores it": "signal.SIG_IGN",
}


def start_tasks(farm, reactions):
    """A running task for each way to meet SIGTERM. Returns their processes by task id."""
    task_ids = []
    for reaction in reactions:
        code = (
            f"import os, signal\nsignal.signal(signal.SIGTERM, {REACTIONS[reaction]})\n"
            f"print('pid', os.getpid(), 'waits')\n{waiting_for(farm.root / 'gate')}"
        )
        step = python_step(code, amounts=SMALL)
        notice = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 600}
        step["script"]["actions"]["onRun"]["cancelation"] = notice
        task_ids.append(farm.submit(job_template(step), max_attempts=1) + ".0.0")
    for task_id in task_ids:
        farm.wait_for_log(task_id, "waits")
    return {it: psutil.Process(int(farm.log(it).split()[1])) for it in task_ids}


def terminate(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def assert_handed_back(farm, task_ids):
    for task_id in task_ids:
        (attempt,) = farm.attempts(task_id)
        assert (attempt["outcome"], attempt["message"]) == (
            "returned",
            "the worker was pre-empted or stopped",
        )
        assert farm.get(f"/tasks/{task_id}")["status"] == "ready"
    assert "taking no tasks" not in farm.output("worker")


def test_tasks_and_runners_that_end_before_the_agent_hears_the_signal_are_handed_back(farm):
    worker = farm.start_worker(env=PREEMPTIBLE, wait=False)
    tasks = start_tasks(farm, ["dies", "exits 0", "exits 1", "ignores it"])
    *ending, deaf = tasks.values()
    runners = [task.parent() for task in tasks.values()]
    freeze(worker.pid)  # so that the test decides what the agent finds, however slow it is
    terminate(ending)
    wait_until(lambda: all(map(is_idle, runners[:3])), "the runners' reports")
    terminate([deaf, *runners])
    wait_until(lambda: not any(is_living(it.pid) for it in runners), "the runners to die")
    worker.terminate()
    worker.send_signal(signal.SIGCONT)

    assert worker.wait(TIMEOUT_S) == 0
    assert_handed_back(farm, tasks)
    assert not is_living(deaf.pid)


def is_idle(runner):
    """It has reaped its task, and sleeps again."""
    return not runner.children() and runner.status() == psutil.STATUS_SLEEPING


@pytest.mark.slow
def test_a_signal_to_the_agent_alone_hands_back_even_a_task_that_ignores_its_notice(farm):
    worker = farm.start_worker(env=PREEMPTIBLE, wait=False)
    tasks = start_tasks(farm, ["exits 0", "ignores it"])
    worker.terminate()
    assert worker.wait(TIMEOUT_S) == 0
    assert_handed_back(farm, tasks)

    (farm.root / "gate").touch()
    farm.start_worker("next")
    for task_id in tasks:
        farm.wait_for_job(task_id.partition(".")[0])


def test_without_a_signal_results_stand_and_a_failure_is_reported_late(farm):
    farm.start_worker(env=PREEMPTIBLE)
    failing = python_step("raise SystemExit(3)", amounts=SMALL)
    failing_id = farm.submit(job_template(failing), max_attempts=1)
    farm.wait_for_job(farm.submit(job_template(python_step("pass", frames="1-4", amounts=SMALL))))
    farm.wait_for_job(failing_id, "failed")
    (attempt,) = farm.attempts(f"{failing_id}.0.0")
    assert (attempt["outcome"], attempt["exit_code"]) == ("failed", 3)
    ((took_s,),) = farm.sql("SELECT ended_at - started_at FROM attempts WHERE exit_code = 3")
    assert took_s >= 2


@pytest.mark.parametrize("outcome", sorted(set(Outcome) - {Outcome.CANCELED}))
def test_a_result_that_comes_just_before_the_signal_waits_for_it(outcome):
    async def play():
        preemption, seen = Preemption(), []
        preemption.hold(Finished("a", outcome), lambda: seen.append(preemption.has_come))
        await asyncio.sleep(0.01)  # timers fire in their order, however late
        preemption.on_signal()
        return seen

    assert asyncio.run(play()) == [True]
