"""What is Slurm's own. The slow tests ask a real one; the others give it other releases' words."""

import os
import subprocess
import sys
import time

import pytest

from sqi.errors import InputError
from sqi.fleet.providers.base import LaunchState, ProviderError
from sqi.fleet.providers.slurm import KEPT_LOGS
from tests.support.farm import command_path, wait_until
from tests.support.fleets.proof import StandInFleet, read_provider, write_program
from tests.support.fleets.slurm_rig import SlurmRig

PREFIX = "cpu-3fa9c1-"
PENDING, RUNNING, STOPPING, ENDED, FAILED = LaunchState


def on_real_slurm(test):
    return pytest.mark.slow(pytest.mark.process(pytest.mark.xdist_group("slurm")(test)))


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with SlurmRig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def slurm(rig):
    with rig.reached():
        yield rig


class StandIns:
    """An sbatch that keeps its script, and an squeue that prints what it was told."""

    def __init__(self, folder):
        self.folder = folder
        write_program(folder / "sbatch", f"#!/bin/sh\ncat > {folder}/script\n")
        self.list_jobs([])

    def list_jobs(self, jobs):
        """Each is a launch's number, and its state, reason and partitions."""
        lines = (f"@{PREFIX}{number}@1@{'@'.join(rest)}@\n" for number, *rest in jobs)
        (self.folder / "jobs").write_text("".join(lines))
        mark = 'for last; do :; done; mark=${last#--format=}; mark=${mark%%"%"*}'
        program = f'#!/bin/sh\n{mark}\nsed "s/@/$mark/g" {self.folder}/jobs\n'
        write_program(self.folder / "squeue", program)


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return StandIns(tmp_path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"extra_args": "--job-name=x"}, "--job-name cannot be given here; the fleet finds its"),
        ({"extra_args": "--qos low --arr 1-9"}, "--arr cannot be given here; a launch is one"),
        ({"extra_args": ["-ofile"]}, "-o cannot be given here; write log_dir instead"),
        ({"extra_args": "--export=NONE"}, "write env instead"),
        ({"extra_args": "-c 8", "cpus": 2}, "-c cannot be given here; cpus sets it"),
        ({"extra_args": "--qos=low job.sh"}, "'job.sh' is no option of sbatch"),
        ({"extra_args": "--exclusive : --qos=low"}, "':' is no option"),
        ({"extra_args": ["--qos low"]}, "'--qos low' is two arguments; join them with ="),
        ({"extra_args": "--comment='a"}, "extra_args: a quotation is not closed"),
        ({"worker_command": []}, "worker_command: it names no program"),
        ({"log_dir": "a\\b"}, "log_dir: Slurm drops the backslash"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place_and_fix(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"fleets\.yaml:\d+: fleet cpu, .*{message}"):
        read_provider(tmp_path, provider="slurm", **keys)


def test_each_setting_changes_the_fingerprint(tmp_path):
    extra_args = "--time-min 5 --mem-per-cpu=1G --wait-all-nodes=1 -c8 --ntasks-per-core 1"
    changes = [{}, {"partition": "a"}, {"account": "a"}, {"worker_command": "a"}]
    changes += [{"extra_args": extra_args}, {"log_dir": "a"}]
    fingerprints = {read_provider(tmp_path, provider="slurm", **it).fingerprint for it in changes}
    assert len(fingerprints) == len(changes)


@pytest.mark.process
def test_only_a_reason_that_no_wait_ends_is_a_failure(stand_ins, tmp_path):
    waits = "Priority PartitionNodeLimit InvalidAccount JobHeldAdmin QOSMaxCpuPerUserLimit "
    waits += "AssocMaxJobsLimit AssocGrpCpuLimit Constraints"
    fails = "BadConstraints PartitionConfig QOSMaxWallDurationPerJobLimit AssocMaxMemPerNode "
    fails += "QOSMinGRES DependencyNeverSatisfied"
    held = "user env retrieval failed requeued held"
    jobs = {
        **{("PENDING", it, "a"): (PENDING, it) for it in waits.split()},
        **{("PENDING", it, "a"): (FAILED, it) for it in (*fails.split(), held)},
        ("PENDING", "PartitionTimeLimit", "a,b"): (PENDING, "PartitionTimeLimit"),
        ("PENDING", "None", "a"): (PENDING, ""),
        ("CONFIGURING", "None", "a"): (PENDING, "CONFIGURING"),
        ("SUSPENDED", "None", "a"): (RUNNING, "SUSPENDED"),
        ("OF_A_LATER_RELEASE", "None", "a"): (RUNNING, "OF_A_LATER_RELEASE"),
        ("COMPLETING", "None", "a"): (STOPPING, ""),
        ("PREEMPTED", "None", "a"): (ENDED, "PREEMPTED"),
        ("TIMEOUT", "TimeLimit", "a"): (ENDED, "TIMEOUT (TimeLimit)"),
        ("NODE_FAIL", "NodeDown", "a"): (FAILED, "NODE_FAIL (NodeDown)"),
    }
    stand_ins.list_jobs((number, *it) for number, it in enumerate(jobs, 1))
    launches = read_provider(tmp_path, provider="slurm").list_launches(PREFIX)
    assert [(it.state, it.words) for it in launches] == list(jobs.values())


@pytest.mark.process
def test_5000_launches_are_listed_cheaply(stand_ins, tmp_path):
    stand_ins.list_jobs((it, "PENDING", "Priority", "main") for it in range(1, 5001))
    provider = read_provider(tmp_path, provider="slurm")
    before_s = time.thread_time()
    assert len(provider.list_launches(PREFIX)) == 5000
    assert time.thread_time() - before_s < 0.4


@pytest.mark.process
def test_old_logs_are_removed_but_not_a_live_workers_or_anyone_elses(stand_ins, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    others = {"notes.log", "gpu-3fa9c1-1.log", f"{PREFIX}3.log.saved"}
    ours = [f"{PREFIX}{it}.log" for it in range(1, KEPT_LOGS + 20)]
    for name in (*ours, *others):
        (logs / name).touch()
    stand_ins.list_jobs([(2, "RUNNING", "None", "a"), (3, "COMPLETED", "None", "a")])
    provider = read_provider(tmp_path, provider="slurm", log_dir="logs")

    provider.list_launches(PREFIX)
    assert len(os.listdir(logs)) == len(ours) + len(others)  # a dry run only lists
    provider.start(f"{PREFIX}500", {}, "token")
    assert set(os.listdir(logs)) == {ours[1], *ours[-KEPT_LOGS:], *others}


@pytest.mark.process
def test_the_default_worker_is_the_one_beside_sqi(stand_ins, tmp_path, monkeypatch, private_home):
    (tmp_path / "sqi").symlink_to(command_path("sqi"))
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "sqi")])
    read_provider(tmp_path, provider="slurm").start(f"{PREFIX}1", {}, "token")
    assert (tmp_path / "script").read_text().endswith(f"exec {command_path('sqi-worker')} start\n")
    assert (private_home / ".local/state/sqi/slurm").stat().st_mode & 0o777 == 0o700


@pytest.mark.process
@pytest.mark.parametrize(
    ("end_time", "limit"),
    [("1600", "600s"), ("990", "1s"), (str(1000 + 365 * 86400), "none"), ("", "3600s")],
)
def test_the_time_left_is_read_from_a_later_slurm_or_stays_as_set(
    stand_ins, tmp_path, end_time, limit
):
    write_program(tmp_path / "date", "#!/bin/sh\necho 1000\n")
    write_program(tmp_path / "squeue", "#!/bin/sh\nexit 1\n")
    worker = ["sh", "-c", "echo ${SQI_WORKER_TIME_LIMIT-none}"]
    provider = read_provider(tmp_path, provider="slurm", worker_command=worker)
    provider.start(f"{PREFIX}1", {"SQI_WORKER_TIME_LIMIT": "3600s"}, "token")
    env = {**os.environ, "SLURM_JOB_END_TIME": end_time}
    assert subprocess.check_output(["sh", tmp_path / "script"], env=env).decode() == f"{limit}\n"


@on_real_slurm
def test_the_job_is_what_the_fleet_asks_for_whatever_job_surrounds_it(slurm, tmp_path, monkeypatch):
    surrounding = {
        **dict.fromkeys(("SBATCH_PARTITION", "SQUEUE_PARTITION", "SCANCEL_PARTITION"), "others"),
        "SBATCH_ARRAY_INX": "1-3",
        "SLURM_JOB_ID": "9999",
        "SLURM_JOB_END_TIME": "1",
        "SLURM_MEM_PER_CPU": "7",
        "ZE_AFFINITY_MASK": "5",
        "TMPDIR": str(tmp_path),
    }
    for variable, value in surrounding.items():
        monkeypatch.setenv(variable, value)
    keys = {"cpus": 2, "memory_mb": 300, "gpus": 1, "time_limit": "541s", "account": "film"}
    keys |= {"partition": "short", "extra_args": "--comment 'two words'"}
    with StandInFleet(slurm, tmp_path, **keys) as fleet:
        name = fleet.start(1, PATH="/bin:/usr/bin:/only/here", SBATCH_HOLD="1")
        variables = fleet.variables_of(name)
        launch = fleet.wait_for(name, RUNNING)
        job = slurm.run("scontrol", "show", "job", launch.id)
        fleet.provider.stop(launch)
        fleet.wait_for(name, ENDED)

    wanted = "Partition=short Account=film TimeLimit=00:10:00 Requeue=0 NumNodes=1 NumTasks=1"
    assert {*wanted.split(), f"WorkDir={tmp_path}"} <= set(job.split())
    assert "Comment=two words" in job
    allocation = "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE", "SLURM_GPUS_ON_NODE"
    assert [variables[it] for it in allocation] == ["2", "300", "1"]
    assert 400 < int(variables["SQI_WORKER_TIME_LIMIT"].removesuffix("s")) <= 600
    assert variables["PATH"].endswith("/only/here")
    assert not surrounding.items() & variables.items()


@on_real_slurm
def test_the_worker_is_told_of_a_partitions_default_limit_or_of_none(slurm, tmp_path):
    with (
        StandInFleet(slurm, tmp_path, partition="short") as limited,
        StandInFleet(slurm, tmp_path) as unlimited,
    ):
        first, second = limited.start(1), unlimited.start(1, SQI_WORKER_TIME_LIMIT="60s")
        assert 100 < int(limited.variables_of(first)["SQI_WORKER_TIME_LIMIT"][:-1]) <= 300
        assert "SQI_WORKER_TIME_LIMIT" not in unlimited.variables_of(second)


@on_real_slurm
def test_odd_names_and_other_users_jobs_are_neither_listed_nor_stopped(slurm, tmp_path):
    with StandInFleet(slurm, tmp_path) as fleet, slurm.held():
        name = fleet.start(1)
        odd = f"x\n{fleet.prefix}2\n", f"{fleet.prefix}3\n", f"{name}|4|RUNNING", f"a,{name}", "%j"
        foreign = [slurm.add_foreign(it) for it in odd]
        foreign += [slurm.add_foreign(it, "--uid=nobody") for it in (name, f"{fleet.prefix}5")]
        (launch,) = fleet.provider.list_launches(fleet.prefix)
        fleet.provider.stop(launch)
        assert fleet.wait_for(name, ENDED).id == launch.id
        assert all(is_untouched() for is_untouched in foreign)


@on_real_slurm
def test_launches_that_cannot_work_say_why(slurm, tmp_path):
    def fleet_with(**keys):
        return StandInFleet(slurm, tmp_path, **keys)

    with pytest.raises(ProviderError, match=r"sbatch exited with 1: .*invalid partition.*: absent"):
        fleet_with(partition="absent").start(1)
    (tmp_path / "file").touch()
    with pytest.raises(ProviderError, match=r"cannot make .*; set log_dir to another folder"):
        fleet_with(log_dir="file/logs").start(1)

    absent = fleet_with(worker_command="absent-worker", log_dir="100%j of logs")
    too_long = fleet_with(partition="short", time_limit="1h")
    unshared = fleet_with(log_dir="unshared")
    with slurm.held():
        names = [it.start(1) for it in (absent, too_long, unshared)]
        (tmp_path / "unshared").rmdir()
    assert absent.wait_for(names[0], FAILED).words.endswith("exec: absent-worker: not found")
    assert unshared.wait_for(names[2], FAILED).words.endswith("which the nodes must share")
    launch = too_long.wait_for(names[1], FAILED)
    assert launch.words == "PartitionTimeLimit"
    too_long.provider.stop(launch)
    wait_until(lambda: too_long.launches()[names[1]].state == ENDED, "it to leave the queue")
