import shlex

import pytest

from tests.support.farm import command_path, wait_until
from tests.support.programs import PROJECT_DIR
from tests.support.systemd_machine import faults_in_unit, read_unit

UNIT = PROJECT_DIR / "deploy" / "systemd" / "sqi-server.service"


@pytest.mark.process
def test_systemd_finds_no_fault_in_the_servers_unit(tmp_path):
    text = UNIT.read_text().replace("/opt/sqi/bin/sqi-server", command_path("sqi-server"))
    assert faults_in_unit(tmp_path / UNIT.name, text) == []
    assert faults_in_unit(tmp_path / UNIT.name, text.replace("KillMode", "KilMode"))


def test_the_units_command_starts_a_server(idle_farm, tmp_path):
    (tmp_path / "sqi-server.yaml").write_text("listen: 127.0.0.1:0")
    line = read_unit(UNIT.read_text())["ExecStart"]
    for folder in ("/etc/sqi/", "/var/lib/"):
        line = line.replace(folder, f"{shlex.quote(str(tmp_path))}/")
    server = idle_farm.spawn("server", "sqi-server", *shlex.split(line)[1:])
    wait_until((tmp_path / "sqi-server" / "url").exists, "the server")
    assert server.poll() is None
