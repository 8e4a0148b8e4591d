"""Real workers hold their next short tasks, and nobody can tell but by the speed."""

import pytest

from tests.support.cluster import Cluster, status_of
from tests.support.farm import job_template, wait_until

FRAME_COUNT, GATED_FRAME = 60, 30
SCRIPT = (
    'echo "$1" >> runs; echo "frame $1"; '
    f'while [ "$1" = {GATED_FRAME} ] && [ ! -e open ]; do sleep 0.02; done'
)


class GatedJob:
    """Its tasks take no time, but one waits at a gate, with others held behind it."""

    def __init__(self, farm):
        self.farm, self.folder = farm, farm.root / "gate"
        self.folder.mkdir()
        frame = {"name": "Frame", "type": "INT", "range": f"1-{FRAME_COUNT}"}
        actions = {"onEnter": self._action("echo enter >> sessions")}
        actions["onExit"] = self._action("echo exit >> sessions")
        run = self._action(SCRIPT, "{{Task.Param.Frame}}")
        step = {
            "name": "Work",
            "parameterSpace": {"taskParameterDefinitions": [frame]},
            "stepEnvironments": [{"name": "Scene", "script": {"actions": actions}}],
            "script": {"actions": {"onRun": run}},
        }
        self.id = farm.submit(job_template(step))
        farm.wait_for_log(farm.tasks(self.id)[GATED_FRAME - 1]["id"], "frame")
        wait_until(self.held_count, "a task to be held")

    def _action(self, script, *arguments):
        script = f"cd '{self.folder}'; {script}"
        return {"command": "/bin/sh", "args": ["-c", script, "sh", *arguments]}

    def held_count(self):
        return len(self.farm.sql("SELECT id FROM attempts WHERE follows_id IS NOT NULL"))

    def words(self, name):
        return (self.folder / name).read_text().split()

    def open(self):
        (self.folder / "open").touch()

    def check_each_ran_once(self):
        self.farm.wait_for_job(self.id)
        assert sorted(map(int, self.words("runs"))) == [*range(1, FRAME_COUNT + 1)]
        attempts = self.farm.get(f"/jobs/{self.id}/attempts", limit=1000)["items"]
        assert [it["outcome"] for it in attempts] == ["succeeded"] * FRAME_COUNT
        for task in self.farm.tasks(self.id)[GATED_FRAME - 3 : GATED_FRAME + 3]:
            assert f"frame {task['parameters']['Frame']}\n" in self.farm.log(task["id"])


def test_held_tasks_show_as_waiting_and_share_one_session(farm):
    farm.start_worker()
    job = GatedJob(farm)
    later = farm.tasks(job.id)[GATED_FRAME:]
    assert {(it["status"], it["assigned_worker_id"]) for it in later} == {("ready", None)}
    assert farm.attempts(later[0]["id"]) == []
    counts = farm.get(f"/jobs/{job.id}")["task_counts"]
    assert (counts["ready"], counts["assigned"] + counts["running"]) == (len(later), 1)
    job.open()
    job.check_each_ran_once()
    assert job.words("sessions") == ["enter", "exit"]


def test_a_pause_takes_them_back(farm):
    farm.start_worker()
    job = GatedJob(farm)
    farm.sqi("pause", job.id)
    wait_until(lambda: not job.held_count(), "the held tasks to come back")
    job.open()
    wait_until(lambda: "exit" in job.words("sessions"), "the session to end")
    assert len(job.words("runs")) == GATED_FRAME
    farm.sqi("resume", job.id)
    job.check_each_ran_once()


@pytest.mark.own_server
def test_none_is_lost_or_run_twice_when_the_server_is_killed(farm):
    farm.start_worker()
    job = GatedJob(farm)
    farm.server.kill()
    job.open()
    farm.server.wait()
    farm.start_server()
    job.check_each_ran_once()


@pytest.mark.slow
@pytest.mark.farm
@pytest.mark.parametrize("ends_meanwhile", [True, False])
def test_none_is_lost_or_run_twice_when_another_server_takes_over(
    tmp_path, postgres, ends_meanwhile
):
    database_url = postgres.create_database()
    with Cluster(tmp_path, database_url, 2) as cluster:
        leader, follower = cluster.servers
        for server in cluster.servers:
            cluster.start(server)
        follower.database_url = database_url
        cluster.start_worker("worker")
        job = GatedJob(follower)
        leader.server.kill()
        if ends_meanwhile:
            job.open()
        cluster.wait_for_leader([follower])
        wait_until(lambda: status_of(follower, "/readyz") == 200, "the takeover")
        wait_until(lambda: ends_meanwhile or not job.held_count(), "the held tasks to come back")
        job.open()
        job.check_each_ran_once()
        assert "Traceback" not in follower.output("server") + leader.output("worker")
