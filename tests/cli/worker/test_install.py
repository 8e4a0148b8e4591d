import plistlib
import shlex
import signal
import subprocess

import psutil
import pytest

from sqi.cli.worker.main import cli
from sqi.cli.worker.service.launchd import LaunchdService
from sqi.cli.worker.service.settings import plan_settings
from sqi.errors import InputError
from sqi.worker.config import WorkerSection, load_worker_config
from tests.support.farm import job_template, python_step, wait_until
from tests.support.systemd_machine import SystemdMachine, faults_in_unit, read_unit

UNIT = "/etc/systemd/system/sqi-worker.service"
CONFIG = "/etc/sqi/sqi-worker.yaml"
DATA = "/var/lib/sqi-worker"
ARTIST = 54321


@pytest.fixture
def machine(tmp_path_factory):
    with SystemdMachine(tmp_path_factory.mktemp("machine")) as made:
        yield made


def test_flags_change_only_their_own_settings_and_the_token_is_dropped(tmp_path):
    file = tmp_path / "sqi-worker.yaml"
    earlier = "# ours\nworker:\n  join_token: secret\n  compute_location: 2024.10\n  name: elm\n"
    file.write_text(earlier)
    flags = {"server_url": "http://127.0.0.1:1", "name": "no", "idle_after": "15m"}
    settings, steps = plan_settings(file, flags, ["Mon-Fri 19:00-08:00", "Sat-Sun"])
    for step in steps:
        step.take()
    saved = load_worker_config(file, {}).worker
    assert (settings.join_token, saved.join_token) == ("secret", "")
    assert (saved.name, saved.compute_location) == ("no", "2024.10")
    assert saved.schedule == ("Mon-Fri 19:00-08:00", "Sat-Sun")
    assert file.with_suffix(".yaml.old").read_text() == earlier
    assert "schedule" not in plan_settings(file, {}, [""])[1][-1].content


@pytest.mark.parametrize(
    ("flags", "schedule", "message"),
    [
        ({}, [], "needs the server's address"),
        ({"server_url": "farm"}, [], "not a server's URL"),
        ({"server_url": "http://127.0.0.1:1"}, ["nights"], "--schedule: "),
        ({"server_url": "http://127.0.0.1:1", "idle_after": "soon"}, [], "not a duration"),
    ],
)
def test_a_bad_flag_is_named(tmp_path, flags, schedule, message):
    with pytest.raises(InputError, match=message):
        plan_settings(tmp_path / "none.yaml", flags, schedule)


def test_the_launchd_job_starts_a_worker_and_lets_it_drain():
    steps = LaunchdService(None, WorkerSection()).starting_steps()
    job = plistlib.loads(steps[-2].content.encode())
    name, *arguments = job["ProgramArguments"][4:]
    options = cli.commands[name].make_context(name, arguments).params
    assert (name, job["UserName"]) == ("start", "render")
    assert job["StandardErrorPath"].startswith(options["data_dir"])
    assert job["ExitTimeOut"] >= 3600


@pytest.mark.slow
@pytest.mark.own_server
def test_a_service_from_install_to_uninstall(farm, machine, tmp_path):
    token = (farm.server_dir / "join-token").read_text().strip()
    install = ("install", "--server", farm.url, "--name", "oak", "--join-token")
    assert token not in machine.sqi_worker(*install, token, "--dry-run")
    assert "rejected the join token" in machine.sqi_worker(*install, "wrong", expect=1)
    assert "sudo" in machine.sqi_worker(*install, token, uid=ARTIST, expect=2)
    assert not any(machine.path(path).exists() for path in (UNIT, CONFIG, DATA))

    machine.sqi_worker(*install, token)
    worker_id = farm.wait_for_worker("oak")["id"]
    unit = machine.path(UNIT).read_text()
    assert faults_in_unit(tmp_path / "sqi-worker.service", unit) == []
    assert token not in unit + machine.path(CONFIG).read_text()
    assert machine.path(f"{DATA}/identity.json").stat().st_mode & 0o077 == 0

    # No flags find the service, and the artist needs no rights.
    assert DATA in machine.sqi_worker("pause", uid=ARTIST)
    assert "no longer paused" in machine.sqi_worker("resume", uid=ARTIST)

    machine.sqi_worker("install", "--name", "elm")
    assert farm.wait_for_worker("elm")["id"] == worker_id
    with machine.path(CONFIG).open("a") as file:
        file.write("  capability_tags: [fresh=true]\n")
    reload = read_unit(unit)["ExecReload"].replace("$MAINPID", str(machine.worker_pid()))
    subprocess.run(shlex.split(reload), check=True)
    wait_until(lambda: "fresh" in farm.worker("elm")["tags"], "the new tag")

    code = "import os, time\nassert os.getuid()\nprint('begun')\n"
    code += "while not os.path.exists('/run/gate'): time.sleep(0.02)"
    job_id = farm.submit(job_template(python_step(code)))
    farm.wait_for_log(f"{job_id}.0.0", "begun\n")
    assert read_unit(unit)["KillMode"] == "mixed"  # so only the worker gets the signal
    worker = psutil.Process(machine.worker_pid())
    worker.send_signal(signal.SIGTERM)
    machine.path("/run/gate").touch()
    farm.wait_for_job(job_id)

    machine.sqi_worker("uninstall")
    assert not machine.path(UNIT).exists()
    assert machine.path(CONFIG).exists()
    assert "No worker service" in machine.sqi_worker("uninstall", "--purge")
    assert not any(machine.path(path).exists() for path in (CONFIG, DATA))
