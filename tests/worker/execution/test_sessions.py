"""Environments are entered once for consecutive tasks, and exited before anything else runs."""

import signal
import sys

import pytest

from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.supervisor_bench import environment, shell_step

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the tasks are shell scripts")


class Story:
    """Steps that tell one file, and their logs, what happens."""

    def __init__(self, path):
        self.path = path
        path.touch()

    @property
    def words(self):
        return self.path.read_text().split()

    def tell(self, word):
        return f"echo {word} | tee -a {self.path}"

    def step(self, frames, then="true"):
        step = shell_step(f"{self.tell('{{Task.Param.Frame}}')}; {then}")
        step["parameterSpace"] = python_step("", frames=frames)["parameterSpace"]
        leave = f"sleep 0.2; {self.tell('out')}"
        step["stepEnvironments"] = [environment("Licence", self.tell("in"), leave)]
        return step


def test_sessions_are_reused_and_give_way(farm, tmp_path):
    farm.start_worker()

    story = Story(tmp_path / "steps")
    later = shell_step(story.tell("later"), "Later") | {"dependencies": [{"dependsOn": "Work"}]}
    job_id = farm.submit(job_template(story.step("1-3"), later))
    farm.wait_for_job(job_id)
    assert story.words == ["in", "1", "2", "3", "out", "later"]
    logs = [farm.log(task["id"]) for task in farm.tasks(job_id)]
    assert logs == ["in\n1\n", "2\n", "3\nout\n", "later\n"]

    story, gate = Story(tmp_path / "priority"), tmp_path / "open"
    wait = f"until [ -e {gate} ]; do sleep 0.02; done"
    job_id = farm.submit(job_template(story.step("1-3", wait)), priority=10)
    wait_until(lambda: "1" in story.words, "the first task")
    farm.submit(job_template(shell_step(story.tell("urgent"))), priority=90)
    gate.touch()
    farm.wait_for_job(job_id)
    assert story.words == ["in", "1", "out", "urgent", "in", "2", "3", "out"]
    farm.wait_for_log(farm.tasks(job_id)[0]["id"], "in\n1\nout\n")

    story = Story(tmp_path / "drain")
    gate.unlink()
    job_id = farm.submit(job_template(story.step("1-3", wait)))
    wait_until(lambda: "1" in story.words, "the first task")
    farm.workers["worker"].send_signal(signal.SIGTERM)
    wait_until(lambda: "finishing 1 running" in farm.output("worker"), "the drain")
    gate.touch()
    assert farm.workers["worker"].wait(TIMEOUT_S) == 0
    assert story.words == ["in", "1", "out"]
    first = farm.tasks(job_id)[0]
    assert (first["status"], farm.log(first["id"])) == ("succeeded", "in\n1\nout\n")
    assert not list(farm.root.glob("worker/attempts/*"))
    assert "Traceback" not in farm.output("worker")
