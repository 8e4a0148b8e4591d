"""A site's own commands, as people write them."""

import itertools
import os
import signal
import subprocess
import sys
import time

import pytest

from sqi.errors import InputError
from sqi.fleet.providers.base import Launch, LaunchState, ProviderError
from tests.support.farm import TIMEOUT_S, wait_until
from tests.support.fleets.proof import read_provider, write_program
from tests.support.gates import is_living

PREFIX = "cpu-3fa9c1-"
NAME = f"{PREFIX}7"
TOKEN = "sqi_" + "t0K-" * 10 + "end"
PENDING, RUNNING, STOPPING, ENDED, FAILED = LaunchState


@pytest.fixture
def cloud(tmp_path):
    def read(**keys):
        commands = dict.fromkeys(("start", "list", "stop"), "true")
        return read_provider(tmp_path, provider="command", **commands | keys)

    return read


def refusal_of(call, *arguments):
    with pytest.raises(ProviderError) as refusal:
        call(*arguments)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stop": None}, "fleet cpu: it has no stop; add a command that removes"),
        ({"list": []}, "fleet cpu, list: it is empty; write a command that prints"),
        ({"start": " "}, "start: it is empty"),
        ({"start": {"run": "x"}}, "start: this must be a list"),
        ({"timeout": "2h"}, "timeout: that is out of range; write from 1s to 1h"),
        ({"worker_command": "start"}, "worker_command: it names no program"),
        ({"worker_command": "'sqi-worker"}, "worker_command: a quotation is not closed"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place_and_fix(cloud, keys, message):
    with pytest.raises(InputError, match=rf"fleets\.yaml:\d+: .*{message}"):
        cloud(**keys)


def test_only_what_makes_a_worker_changes_the_fingerprint(cloud):
    changes = {"start": "x"}, {"worker_command": "x"}, {"list": "x", "stop": "x", "timeout": "9s"}
    is_same = [cloud(**it).fingerprint == cloud().fingerprint for it in changes]
    assert is_same == [False, False, True]


@pytest.mark.process
def test_each_command_gets_its_variables_beside_the_fleet_file(cloud, tmp_path, monkeypatch):
    def given_to(key):
        lines = (tmp_path / key).read_text().splitlines()
        return dict(it.split("=", 1) for it in lines if it.startswith(("SQI_", "SITE_REGION")))

    monkeypatch.setenv("SQI_TOKEN", "the-controllers-own")
    monkeypatch.setenv("SITE_REGION", "north")
    write_program(tmp_path / "note", '#!/bin/sh\nenv > "$1"; echo "$2" > argument\n')
    provider = cloud(
        cpus=4, gpus=1, start="env > start", list="env > list", stop=["./note", "stop", "$HOME *"]
    )
    provider.start(NAME, {"SQI_WORKER_NAME": NAME}, TOKEN)
    provider.list_launches(PREFIX)
    provider.stop(Launch(NAME, RUNNING))

    sizes = {"SQI_FLEET_CPUS": "4", "SQI_FLEET_MEMORY_MB": "0", "SQI_FLEET_GPUS": "1"}
    assert given_to("list") == {"SITE_REGION": "north", "SQI_LAUNCH_PREFIX": PREFIX, **sizes}
    assert given_to("stop") == given_to("list") | {"SQI_LAUNCH": NAME}
    workers = {"SQI_WORKER_NAME": NAME, "SQI_WORKER_JOIN_TOKEN": TOKEN}
    assert given_to("start") == given_to("stop") | workers
    assert (tmp_path / "argument").read_text() == "$HOME *\n"


@pytest.mark.process
@pytest.mark.parametrize(
    ("written", "line"),
    [
        (None, "exec sqi-worker start"),
        ("sudo -E '/opt/my sqi/w' start", "exec sudo -E '/opt/my sqi/w' start"),
    ],
)
def test_the_user_data_ends_by_becoming_the_worker(cloud, tmp_path, written, line):
    cloud(start="cp /dev/stdin user-data", worker_command=written).start(NAME, {}, TOKEN)
    lines = (tmp_path / "user-data").read_text().splitlines()
    assert lines == ["#!/bin/sh", f"export SQI_WORKER_JOIN_TOKEN={TOKEN}", line]


@pytest.mark.process
def test_a_listing_is_read_as_clouds_print_it(cloud, tmp_path):
    ours = {
        "": (RUNNING, ""),
        "\tPROVISIONING\r": (PENDING, "PROVISIONING"),
        "  pending   no\tcapacity \x1b[31myet\x1b[0m\r": (PENDING, "no capacity yet"),
        " shutting-down": (STOPPING, ""),
        " SHUTTING_DOWN": (STOPPING, ""),
        "\tVM deallocated": (ENDED, ""),
        " PowerState/starting": (PENDING, "starting"),
        " Terminated spot price": (ENDED, "spot price"),
        f" error: {TOKEN} was refused": (FAILED, "[hidden] was refused"),
        " REPAIRING its disk": (RUNNING, "REPAIRING its disk"),
    }
    lines = [f"{PREFIX}{number}{rest}" for number, rest in enumerate(ours, 1)]
    lines += ["NAME STATE", "", f"{PREFIX}1 terminated", f"{PREFIX}4 deleted", f"x{PREFIX}20"]
    lines += [f"{PREFIX}21-disk", f"{PREFIX}022", f"web running {PREFIX}23", "gpu-3fa9c1-24"]
    (tmp_path / "list").write_bytes("\n".join(lines).encode("utf-8-sig") + b"\n\xff\xfe")

    launches = cloud(list="cat list").list_launches(PREFIX)
    assert [it.name for it in launches] == [f"{PREFIX}{it + 1}" for it in range(len(ours))]
    assert [(it.state, it.words) for it in launches] == list(ours.values())


@pytest.mark.process
def test_5000_launches_are_listed_cheaply(cloud):
    provider = cloud(list=f"seq -f '{PREFIX}%g pending waiting for capacity' 5000")
    before_s = time.thread_time()
    assert len(provider.list_launches(PREFIX)) == 5000
    assert time.thread_time() - before_s < 0.4


@pytest.mark.process
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"echo {NAME}; printf 'no\\nquota\\n' >&2; exit 3", "exited with 3: no quota"),
        ("echo only here; false", "exited with 1: only here"),
        ("kill -9 $$", "was ended by signal 9"),
        (["./absent"], "cannot be run: ./absent: No such file or directory"),
        ("head -c 3000000 /dev/zero; sleep 100", "printed more than 1 MiB"),
        ("head -c 3000000 /dev/zero", "printed more than 1 MiB"),
    ],
)
def test_a_failed_listing_is_an_error_in_its_own_words(cloud, monkeypatch, command, words):
    monkeypatch.setattr("sqi.fleet.providers.programs.MAX_OUTPUT_BYTES", 2**20)
    assert refusal_of(cloud(list=command).list_launches, PREFIX) == f"the list command {words}"


@pytest.mark.process
def test_words_are_short_and_hold_no_token_in_any_form(cloud):
    words = refusal_of(cloud(start="seq 999; cat; false").start, NAME, {}, "of-another-form")
    assert len(words) <= 500
    assert words.startswith("the start command exited with 1: 1 2 3")
    assert words.endswith("SQI_WORKER_JOIN_TOKEN=[hidden] exec sqi-worker start")

    words = refusal_of(cloud(start="echo --data $(base64 -w0); false").start, NAME, {}, TOKEN)
    assert words.endswith("--data [hidden]")

    cut = "echo $SQI_WORKER_JOIN_TOKEN; head -c 8160 /dev/zero; false"
    assert "t0K" not in refusal_of(cloud(start=cut).start, NAME, {}, TOKEN)


@pytest.mark.process
def test_a_command_that_hangs_is_ended_with_its_children(cloud, tmp_path, monkeypatch):
    readings = itertools.count()

    def clock():
        return 301 if next(readings) and (tmp_path / "pid").exists() else 0

    provider = cloud(start="sleep 100 & echo $! > draft; mv draft pid; wait")
    monkeypatch.setattr(
        "sqi.fleet.providers.programs.time", type("Clock", (), {"monotonic": clock})
    )
    words = refusal_of(provider.start, NAME, {}, TOKEN)
    assert words == "the start command did not end within 300 s"
    wait_until(lambda: not is_living(int((tmp_path / "pid").read_text())), "its child to end")


@pytest.mark.process
def test_a_failed_stop_is_an_error_only_while_the_machine_is_listed(cloud):
    provider = cloud(stop="echo protected; false", list=f"echo {NAME}")
    provider.stop(Launch(f"{PREFIX}8", RUNNING))
    words = refusal_of(provider.stop, Launch(NAME, RUNNING))
    assert words == "the stop command exited with 1: protected"


@pytest.mark.process
def test_a_worker_in_the_background_outlives_the_controller_and_can_still_print(cloud, tmp_path):
    worker = "for _ in $(seq 900); do [ -e go ] || sleep 0.1; done; echo a && echo b >&2 && >lives"
    cloud(start=f"({worker}) &")
    controller = (
        "import os, pathlib, signal; from sqi.fleet.settings import read_fleets\n"
        f"read_fleets(pathlib.Path('fleets.yaml'))[0].provider.start({NAME!r}, {{}}, 'token')\n"
        "os.killpg(0, signal.SIGKILL)"
    )
    result = subprocess.run(
        [sys.executable, "-c", controller], cwd=tmp_path, start_new_session=True, timeout=TIMEOUT_S
    )
    assert result.returncode == -signal.SIGKILL
    assert "lives" not in os.listdir(tmp_path)
    (tmp_path / "go").touch()
    wait_until((tmp_path / "lives").exists, "the worker to go on")
