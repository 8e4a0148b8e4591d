import configparser
import plistlib
import shlex
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from sqi.cli.worker.main import cli as sqi_worker
from tests.support.farm import TIMEOUT_S, command_path, job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.programs import PROJECT_DIR, require_program

DEPLOY = PROJECT_DIR / "deploy"


def service(name):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd" / f"{name}.service", encoding="utf-8")
    return unit["Service"]


def start_options(arguments):
    name, *rest = arguments
    assert name == "start"
    return sqi_worker.commands[name].make_context(name, rest).params


@pytest.mark.parametrize("name", ["sqi-server", "sqi-worker"])
@pytest.mark.process
def test_systemd_finds_no_fault_in_a_unit(name, tmp_path):
    def verify(text):
        unit = tmp_path / f"{name}.service"
        unit.write_text(text.replace(f"/opt/sqi/bin/{name}", command_path(name)), encoding="utf-8")
        command = [require_program("systemd-analyze"), "verify", unit]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        # A misspelt key is only a warning, and the machine's own units may draw some too.
        return result.returncode, [line for line in result.stderr.splitlines() if name in line]

    text = (DEPLOY / "systemd" / f"{name}.service").read_text(encoding="utf-8")
    assert verify(text) == (0, [])
    assert verify(text.replace("KillMode", "KilMode"))[1]


def test_the_units_commands_make_a_farm_that_reloads_and_drains(idle_farm, tmp_path):
    def start(name, settings, env=None):
        (tmp_path / f"{name}.yaml").write_text(settings, encoding="utf-8")
        line = service(name)["ExecStart"]
        for folder in ("/etc/sqi/", "/var/lib/"):
            line = line.replace(folder, f"{shlex.quote(str(tmp_path))}/")
        return farm.spawn(name, name, *shlex.split(line)[1:], env=env)

    farm, data_dir = idle_farm, tmp_path / "sqi-server"
    start("sqi-server", "listen: 127.0.0.1:0")
    wait_until((data_dir / "url").exists, "the server")
    farm.url = (data_dir / "url").read_text().strip()
    farm.api = farm.client((data_dir / "admin-token").read_text().strip())
    settings = f"worker:\n  name: oak\n  server_url: {farm.url}\n"
    token = (data_dir / "join-token").read_text().strip()
    worker = start("sqi-worker", settings, {"SQI_WORKER_JOIN_TOKEN": token})
    farm.wait_for_worker("oak")

    (tmp_path / "sqi-worker.yaml").write_text(settings + "  capability_tags: [fresh=true]\n")
    reload = service("sqi-worker")["ExecReload"].replace("$MAINPID", str(worker.pid))
    subprocess.run(shlex.split(reload), check=True)
    wait_until(lambda: "fresh" in farm.worker("oak")["tags"], "the new tag")

    gate = tmp_path / "gate"
    code = "print('begun')\n" + waiting_for(gate)
    job_id = farm.submit(job_template(python_step(code)))
    farm.wait_for_log(f"{job_id}.0.0", "begun\n")
    assert service("sqi-worker")["KillMode"] == "mixed"  # so only the worker gets the signal
    worker.send_signal(signal.SIGTERM)
    gate.touch()
    assert worker.wait(TIMEOUT_S) == 0
    farm.wait_for_job(job_id)


def test_the_launchd_job_starts_a_worker_and_lets_it_drain():
    job = plistlib.loads((DEPLOY / "launchd" / "farm.sqi.worker.plist").read_bytes())
    program, *arguments = job["ProgramArguments"]
    assert (job["Label"], program) == ("farm.sqi.worker", "/opt/sqi/bin/sqi-worker")
    assert job["StandardErrorPath"].startswith(start_options(arguments)["data_dir"])
    assert job["ExitTimeOut"] >= 3600


def test_the_windows_service_starts_a_worker():
    job = ElementTree.parse(DEPLOY / "windows" / "sqi-worker-service.xml")
    assert job.findtext("executable").endswith(r"\sqi-worker.exe")
    assert start_options(shlex.split(job.findtext("arguments")))["data_dir"] == r"C:\sqi\worker"
