import json
import os
import select
import socket
import subprocess
import sys

import pytest

from benchmarks.detection import FARM_LIBRARIES

pytestmark = pytest.mark.process


@pytest.fixture
def sqi_worker(tmp_path):
    def run(*arguments, expect=0, **env):
        result = subprocess.run(
            [sys.executable, "-m", "sqi.cli.worker", *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | env,
        )
        assert result.returncode == expect, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def test_table_is_sorted_and_warnings_go_to_stderr(sqi_worker, image):
    image.install("/usr/autodesk/maya2025/bin/maya")
    image.write({"/etc/os-release": "VERSION_ID=22.10"})
    arguments = ("capabilities", "--root", image.root, "--os", "linux")
    result = sqi_worker(*arguments, SQI_WORKER_CAPABILITY_TAGS="maya,z=\x1b[2J")
    assert result.stdout.splitlines() == [
        "TAG         VALUE    SOURCE",
        "maya                 manual",
        "maya-2025   true     builtin:maya",
        "os          linux    auto",
        "os_version  22.10    auto",
        "z           \\x1b[2J  manual",
    ]
    assert "maya=true" in result.stderr


def test_json_has_its_fixed_shape_and_loads_no_heavy_library(sqi_worker, image):
    image.write(
        {
            "/proc/meminfo": "MemTotal: 32768000 kB\n",
            "/proc/self/status": "Cpus_allowed_list:\t0-7\n",
            "/proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t RTX 4090\n",
        }
    )
    arguments = ("capabilities", "--json", "--root", image.root, "--os", "linux")
    result = sqi_worker(*arguments, PYTHONPROFILEIMPORTTIME="1")
    report = json.loads(result.stdout)
    assert {key: report[key] for key in ("tags", "cpu_count", "ram_mb", "gpu")} == {
        "tags": {"os": {"value": "linux", "source": "auto"}},
        "cpu_count": 8,
        "ram_mb": 32000,
        "gpu": {"vendor": "NVIDIA", "model": "RTX 4090", "vram_mb": 0, "count": 1},
    }
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {*FARM_LIBRARIES, "rich"}


def test_explain_shows_each_check_but_no_variables_value(sqi_worker, image, tmp_path):
    image.install("/Program Files/Autodesk/Maya2026/bin/maya.exe")
    config = tmp_path / "w.yaml"
    config.write_text("capabilities: {disable: [nuke], detect: [{tag: t, checks: [env: KEY]}]}")
    arguments = ("capabilities", "--explain", "--config", config, "--root", image.root)
    output = sqi_worker(*arguments, "--os", "windows", KEY="hunter2").stdout
    assert r"C:\Program Files\Autodesk\Maya2026\bin\maya.exe (version 2026)" in output
    assert "exe hython: no executable of that name on PATH" in output
    assert "nuke (builtin:nuke): turned off" in output
    assert "$KEY" in output
    assert "hunter2" not in output


def test_dry_run_lists_tags_without_secrets_connections_or_files(sqi_worker, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        result = sqi_worker(
            *("start", "--dry-run", "--data-dir", tmp_path / "data"),
            *("--server", f"http://me:hunter2@{address}", "--join-token", "hunter2"),
            SQI_WORKER_CAPABILITY_TAGS="highram,pool=night",
        )
        assert not select.select([listener], [], [], 0)[0]
    settings, _, tags = result.stdout.partition("\ntags:\n")
    assert f"server_url: http://{address}" in settings
    assert {"highram", "pool=night"} <= set(tags.split())
    assert "hunter2" not in result.stdout + result.stderr
    assert not (tmp_path / "data").exists()


def test_malformed_detector_stops_start_up(sqi_worker, tmp_path):
    (tmp_path / "w.yaml").write_text(
        "capabilities:\n  detect:\n    - {tag: tool, checks: [exe: x], version: {from: '('}}"
    )
    result = sqi_worker("start", "--config", "w.yaml", expect=2)
    assert result.stdout == ""
    assert result.stderr.startswith("error: w.yaml:3: detector 'tool', version.from: ")


def test_explain_narrows_to_one_tag_and_names_what_overrode_it(sqi_worker, image):
    image.install("/usr/autodesk/maya2025/bin/maya")
    image.write({"/proc/meminfo": "MemTotal: 32768000 kB\n"})
    arguments = ("capabilities", "--root", image.root, "--os", "linux", "--explain")
    output = sqi_worker(*arguments, "Maya-2025", SQI_WORKER_CAPABILITY_TAGS="maya-2025=,x").stdout
    assert "/usr/autodesk/maya2025/bin/maya (version 2025)" in output
    assert "maya-2025=  overrides 'true' from builtin:maya" in output
    assert not any(other in output for other in ("houdini", "ram_mb", "x="))
    assert "32000  /proc/meminfo" in sqi_worker(*arguments, "ram_mb").stdout
    overridden = sqi_worker(*arguments, SQI_WORKER_HARDWARE_RAM_MB="8192").stdout
    assert ["ram_mb", "8192", "manual"] in [line.split() for line in overridden.splitlines()]
    assert "did you mean 'maya'" in sqi_worker(*arguments, "mya", expect=2).stderr


def test_check_judges_each_requirement_offline(sqi_worker, tmp_path):
    (tmp_path / "job.yaml").write_text("""
specificationVersion: jobtemplate-2023-09
name: Job
parameterDefinitions: [{name: Frames, type: STRING}]
steps:
- name: Render
  parameterSpace:
    taskParameterDefinitions: [{name: Frame, type: INT, range: "{{Param.Frames}}"}]
  hostRequirements:
    attributes: [{name: attr.worker.tag.tool, anyOf: [true]}]
    amounts: [{name: amount.worker.memory, min: 8192}]
  script: {actions: {onRun: {command: render}}}
""")
    tags = {"SQI_WORKER_CAPABILITY_TAGS": "tool=true"}
    result = sqi_worker("check", "job.yaml", expect=1, SQI_WORKER_HARDWARE_RAM_MB="8000", **tags)
    assert result.stdout.splitlines() == [
        "Render: cannot run here",
        '  met    attr.worker.tag.tool anyOf ["true"]',
        "  unmet  amount.worker.memory min 8192 MiB: this host has 8000 MiB",
    ]
    assert "no value was given for Frames" in result.stderr
    result = sqi_worker("check", "job.yaml", SQI_WORKER_HARDWARE_RAM_MB="8192", **tags)
    assert result.stdout.startswith("Render: can run here")
    assert "job.yaml:" in sqi_worker("check", "job.yaml", "-p", "Frames=x", expect=2).stderr
