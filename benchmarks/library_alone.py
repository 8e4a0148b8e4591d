"""Prints how many /bin/true tasks a second openjd-sessions runs in two processes, with no farm."""

import logging
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from openjd.model import v0 as model
from openjd.model.v0 import v2023_09 as spec
from openjd.sessions import LOG, ActionState, Session

_TASKS_PER_PROCESS = 1000


def _rate(task_count):
    LOG.setLevel(logging.ERROR)  # its best case, in which it makes no log at all
    ended = threading.Event()

    def on_status(_session_id, status):
        if status.state is not ActionState.RUNNING:
            ended.set()

    actions = {"actions": {"onRun": {"command": "/bin/true"}}}
    script = model.parse_model(model=spec.StepScript, obj=actions)
    with Session(session_id="alone", job_parameter_values={}, callback=on_status) as session:
        started_s = time.perf_counter()
        for _ in range(task_count):
            ended.clear()
            session.run_task(step_script=script, task_parameter_values={})
            assert ended.wait(10)
        return task_count / (time.perf_counter() - started_s)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        print(sum(pool.map(_rate, [_TASKS_PER_PROCESS] * 2)))
