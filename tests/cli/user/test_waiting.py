"""Waits, pools and quarantine, as the `sqi` command shows them on a real farm."""

import json
from collections import Counter

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for

POOL = "amount.worker.usagepool.arnold"


def start_workers(farm, cpu_count=4, **settings_by_name):
    for name, settings in settings_by_name.items():
        farm.start_worker(
            name, config=f"hardware: {{cpu_count: {cpu_count}}}", wait=False, **settings
        )
    for name in settings_by_name:
        farm.wait_for_worker(name)


def wait_for_running(farm, job_id, count):
    wait_until(
        lambda: farm.get(f"/jobs/{job_id}")["task_counts"]["running"] == count,
        f"{count} tasks to run",
    )


def submit(farm, step, *options):
    """The job's id, and what the command said on stderr."""
    result = farm.sqi("submit", farm.write_template(job_template(step)), *options)
    return result.stdout.strip(), result.stderr


def why(farm, job_id):
    (step,) = json.loads(farm.sqi("why", job_id[:8], "--json").stdout)["steps"]
    return step


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_each_kind_of_wait_has_its_own_reason(farm, tmp_path):
    start_workers(farm, oak={"tags": "maya=true,maya-2025=true"}, elm={"tags": "highram"})
    filler = farm.submit(job_template(python_step(waiting_for(tmp_path / "gate"), frames="1-2")))
    wait_for_running(farm, filler, 2)

    typo = python_step("pass", frames="1-7", attributes={"attr.worker.tag.mya": ["true"]})
    checked = farm.sqi("check", farm.write_template(job_template(typo)))
    assert "is valid: 1 step, 7 tasks" in checked.stdout
    assert "0 of 2 workers fit" in checked.stdout
    assert farm.get("/jobs")["total"] == 1

    misspelt, typo_warning = submit(farm, typo)
    huge, huge_warning = submit(farm, python_step("pass", amounts={"amount.worker.vcpu": 128}))
    empty, empty_warning = submit(
        farm, python_step("pass", attributes={"attr.worker.tag.highram": ["true"]})
    )
    queued, no_warning = submit(farm, python_step("pass"))
    assert "did you mean" in typo_warning
    assert "maya" in typo_warning
    assert "has 4" in huge_warning
    assert "highram=true" in empty_warning
    assert "elm" in empty_warning
    assert "warning" not in no_warning

    steps = [why(farm, job_id) for job_id in (misspelt, huge, empty, queued)]
    assert [step["verdict"] for step in steps] == [*["unmatched"] * 3, "queued"]
    assert len({step["reasons"][0]["kind"] for step in steps}) == 4
    listing = farm.sqi("jobs").stdout
    assert all(step["reasons"][0]["message"] in listing for step in steps)
    explained = farm.sqi("why", misspelt[:8])
    assert "7 tasks waiting; 0 of 2 workers fit" in explained.stdout
    assert ["attr.worker.tag.mya", "anyOf", '["true"]', "2", "0"] in rows(explained)
    assert "did you mean maya" in explained.stdout
    assert "rules out" not in explained.stdout  # the table says it

    demand = rows(farm.sqi("demand"))
    assert demand[1] == ["attr.worker.tag.mya", "anyOf", '["true"]', "7", "1", misspelt[:8]]
    assert demand[-1] == ["any", "worker", "1", "1", "2"]

    (tmp_path / "gate").touch()
    farm.wait_for_job(queued)
    assert "No task waits" in farm.sqi("why", queued).stdout


def test_twenty_threads_run_five_tasks_of_four_vcpus_and_a_disabled_worker_none(farm, tmp_path):
    start_workers(farm, cpu_count=20, oak={})
    assert "Disabled oak" in farm.sqi("workers", "disable", "oak").stdout
    assert rows(farm.sqi("workers", "--status", "disabled"))[1][1:3] == ["oak", "disabled"]

    code = waiting_for(tmp_path / "gate") + "print('cpus', os.environ['SQI_CPU_COUNT'])"
    job_id, warning = submit(
        farm, python_step(code, frames="1-6", amounts={"amount.worker.vcpu": 4})
    )
    assert "disabled" in warning
    assert "oak" in warning
    assert {task["status"] for task in farm.tasks(job_id)} == {"ready"}

    assert "online" in farm.sqi("workers", "enable", "oak").stdout
    wait_for_running(farm, job_id, 5)
    assert why(farm, job_id)["waiting_task_count"] == 1
    assert "oak" in farm.sqi("workers", "remove", "oak", expect=1).stderr
    (tmp_path / "gate").touch()
    farm.wait_for_job(job_id)
    assert "cpus 4\n" in farm.log(f"{job_id}.0.5")

    farm.workers["oak"].terminate()
    farm.wait_for_worker("oak", "offline")
    farm.sqi("workers", "remove", "oak")
    assert farm.worker("oak") is None


def test_a_per_host_licence_serves_four_tasks_on_one_host_and_its_absence_is_free(farm, tmp_path):
    start_workers(farm, oak={}, elm={})
    needs = {"amount.worker.vcpu": 1, POOL: 1}
    job_id, warning = submit(
        farm, python_step(waiting_for(tmp_path / "gate"), frames="1-4", amounts=needs)
    )
    assert "waits until somebody acts" in warning
    assert "sqi pools set arnold" in warning

    assert "give --seats" in farm.sqi("pools", "set", "arnold", expect=2).stderr
    farm.sqi("pools", "set", "arnold", "--seats", "1", "--per", "host")
    wait_for_running(farm, job_id, 4)
    assert len({task["assigned_worker_id"] for task in farm.tasks(job_id)}) == 1
    assert rows(farm.sqi("pools"))[1] == ["arnold", "1", "host", "1", "0"]
    (tmp_path / "gate").touch()
    farm.wait_for_job(job_id)

    changed = json.loads(farm.sqi("pools", "set", "ARNOLD", "--seats", "2", "--json").stdout)
    assert (changed["max_concurrent"], changed["counted_per"]) == (2, "host")
    assert "did you mean 'arnold'" in farm.sqi("pools", "remove", "arnld", expect=1).stderr
    farm.sqi("pools", "remove", "arnold")
    assert json.loads(farm.sqi("pools", "--json").stdout) == []

    code = (
        f"import pathlib\ntried = pathlib.Path({str(tmp_path / 'tried')!r})\n"
        "if not tried.exists():\n"
        "    tried.touch(); print('ERROR: no licence free'); raise SystemExit(3)\n"
    )
    options = ("--retry-on", "no licen[cs]e", "--retry-on", "unused", "--max-attempts", "1")
    job_id, _ = submit(farm, python_step(code), *options, "--retry-delay", "1s")
    assert farm.wait_for_job(job_id)["failed_attempts"] == 0
    attempts = [(each["outcome"], each["exit_code"]) for each in farm.attempts(f"{job_id}.0.0")]
    assert attempts == [("deferred", 3), ("succeeded", 0)]
    assert "was put off" in farm.sqi("logs", job_id).stderr


def test_a_worker_that_fails_everything_is_quarantined_and_the_job_is_not_charged(farm):
    start_workers(farm, oak={}, elm={}, ash={"env": {"DISK_IS_FULL": "1"}})
    step = python_step("", frames="1-100")
    step["script"] = {
        "actions": {"onRun": {"command": "sh", "args": ["-c", 'test -z "$DISK_IS_FULL"']}}
    }
    job_id, _ = submit(farm, step, "--retry-delay", "0s")

    job = farm.wait_for_job(job_id)
    assert (job["task_counts"]["succeeded"], job["failed_attempts"]) == (100, 0)
    attempts = farm.get(f"/jobs/{job_id}/attempts", limit=1000)["items"]
    failures = Counter(each["worker_name"] for each in attempts if each["outcome"] == "failed")
    assert list(failures) == ["ash"]
    assert failures["ash"] <= 10
    statuses = {row[1]: row[2] for row in rows(farm.sqi("workers"))[1:]}
    assert statuses == {"ash": "quarantined", "elm": "online", "oak": "online"}
    assert "Kept from" in farm.sqi("workers", "ash").stdout

    assert "Released ash" in farm.sqi("workers", "release", "ash").stdout
    assert farm.worker("ash")["quarantines"] == []
