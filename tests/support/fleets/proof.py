"""What the rigs of all providers share, and a fleet's whole life on any of them.

`tests/fleet/providers/test_contract.py` says what a rig is.
"""

import ctypes
import fcntl
import json
import os
import secrets
import shlex
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil

from sqi.fleet.providers.base import LaunchState
from sqi.fleet.settings import read_fleets
from tests.support.blender_scenes import are_all_different, make_scene, read_images
from tests.support.far_worker import IFF_UP, SIOCSIFFLAGS
from tests.support.farm import TIMEOUT_S, Farm, command_path, wait_until
from tests.support.programs import missing

LIVE = (LaunchState.PENDING, LaunchState.RUNNING, LaunchState.STOPPING)

_CLONE_NEWNET = 0x40000000
_THREADS_NETWORK = "/proc/thread-self/ns/net"

_STAND_IN_WORKER = """#!/bin/sh
at={folder}/$SQI_WORKER_NAME
trap 'touch "$at.terminated"; exit 0' TERM
echo "$@" >> "$at.arguments"
env -0 > "$at.draft" && mv "$at.draft" "$at.variables"
for _ in $(seq 2400); do
    if [ -s "$at.status" ]; then
        echo "the stand-in ends, and spills $SQI_WORKER_JOIN_TOKEN" >&2
        exit "$(cat "$at.status")"
    fi
    sleep 0.1 & wait $!
done
"""

_RECORDING_WORKER = """#!/bin/sh
echo "$SQI_WORKER_JOIN_TOKEN" >> {tokens}
exec {worker} "$@"
"""

# Blender runs this before each frame, and so stays busy until the test lets it go on.
_GATE = """
import os, time, bpy
@bpy.app.handlers.persistent
def wait(*_):
    open(os.path.join({folder!r}, os.environ["SQI_TASK_ID"] + "." + str(os.getpid())), "w").close()
    until = time.monotonic() + 240
    while not os.path.exists(os.path.join({folder!r}, "open")) and time.monotonic() < until:
        time.sleep(0.1)
bpy.app.handlers.render_pre.append(wait)
"""


class OwnNetwork:
    """A network namespace that has only its loopback. It lasts until closed and unused."""

    def __init__(self):
        with ThreadPoolExecutor(1) as thread:
            self._descriptor = thread.submit(self._make).result()
        if self._descriptor is None:
            missing("this user may not make a network namespace")

    @staticmethod
    def _make():
        if not os.path.exists(_THREADS_NETWORK) or ctypes.CDLL(None).unshare(_CLONE_NEWNET):
            return None
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        return os.open(_THREADS_NETWORK, os.O_RDONLY)

    @contextmanager
    def entered(self):
        """By this thread, and by the threads and processes that it starts."""
        with open(_THREADS_NETWORK) as former:
            assert ctypes.CDLL(None).setns(self._descriptor, _CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert ctypes.CDLL(None).setns(former.fileno(), _CLONE_NEWNET) == 0

    def close(self):
        os.close(self._descriptor)


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def write_fleet_file(folder, **entry):
    path = folder / "fleets.yaml"
    path.write_text(json.dumps({"fleets": [{"name": "cpu", "max_workers": 3, **entry}]}, indent=1))
    return path


def read_provider(folder, **entry):
    return read_fleets(write_fleet_file(folder, **entry))[0].provider


def command_lines():
    return "\n".join(" ".join(it.info["cmdline"] or ()) for it in psutil.process_iter(["cmdline"]))


class StandInFleet:
    """A provider on a rig. Its workers note what they were given, and end when they are told."""

    def __init__(self, rig, folder, **keys):
        self.folder = folder
        self.prefix = f"cpu-{secrets.token_hex(3)}-"
        self.token = f"sqi_{secrets.token_urlsafe(32)}"
        program = _STAND_IN_WORKER.format(folder=shlex.quote(str(folder)))
        self.worker_command = write_program(folder / "stand-in", program)
        self._entry = {**rig.entry(str(self.worker_command)), **keys}
        self.provider = self.make_provider()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for launch in self.launches().values():
            if launch.state in LIVE:
                self.provider.stop(launch)

    def make_provider(self, entry=None):
        return read_provider(self.folder, **(entry or self._entry))

    def start(self, number, **variables):
        name = f"{self.prefix}{number}"
        self.provider.start(name, {"SQI_WORKER_NAME": name, **variables}, self.token)
        return name

    def launches(self):
        return {it.name: it for it in self.provider.list_launches(self.prefix)}

    def wait_for(self, name, state):
        def reached():
            launch = self.launches().get(name)
            return launch if launch and launch.state == state else None

        return wait_until(reached, f"{name} to be {state}")

    def wait_until_over(self, name):
        def is_over():
            launch = self.launches().get(name)
            return not launch or launch.state not in LIVE

        wait_until(is_over, f"{name} to end")

    def has_run(self, name):
        return (self.folder / f"{name}.variables").exists()

    def variables_of(self, name):
        """Once its worker runs."""
        wait_until(lambda: self.has_run(name), f"the worker of {name}")
        entries = (self.folder / f"{name}.variables").read_text().split("\0")
        return dict(it.split("=", 1) for it in entries if it)

    def end(self, name, status):
        (self.folder / f"{name}.status").write_text(str(status))


def prove_fleet(rig, folder):
    """From no workers to a finished Blender job and back to none. It takes over a minute."""
    with rig.reached(), Farm(folder) as farm:
        farm.preloader = None  # its processes are outside the rig's network
        farm.start_server("--tls")
        _Proof(rig, farm).run()


class _Proof:
    """Two frames, each of which keeps its worker busy until the gate opens.

    The first worker runs into its time limit. Meanwhile the controller is killed while the second
    launch is pending, and that one is pre-empted once it renders.
    """

    def __init__(self, rig, farm):
        self.rig, self.farm = rig, farm
        self.gate, self.tokens = farm.root / "gate", farm.root / "tokens"
        self.gate.mkdir()
        program = _RECORDING_WORKER.format(
            tokens=shlex.quote(str(self.tokens)), worker=shlex.quote(command_path("sqi-worker"))
        )
        self.entry = {
            **rig.entry(str(write_program(farm.root / "recording-worker", program))),
            "cpus": 1,
            "memory_mb": 1500,
            "time_limit": "1m",
            "idle_timeout": "5s",
            "server_url": farm.url,
        }
        self.provider = read_provider(farm.root, **self.entry)

    def run(self):
        farm, rig = self.farm, self.rig
        is_untouched = rig.add_foreign("cpu-000000-1")
        self.submit()
        assert farm.get("/workers")["items"] == []

        controller = self.start_controller("controller", max_workers=1)
        (first,) = wait_until(self.busy_workers, "the first worker")
        self.prefix = first.rstrip("0123456789")
        with rig.held():
            controller.terminate()
            controller.wait(TIMEOUT_S)
            controller = self.start_controller("second-controller", max_workers=4)
            wait_until(lambda: self.launches(LaunchState.PENDING), "a second launch")
            self.check_why()
            controller.kill()
            self.start_controller("third-controller", max_workers=5)
            self.check_launches()
        second = wait_until(lambda: self.busy_workers() - {first}, "a second worker").pop()
        worker = farm.worker(second)
        assert (worker["cpu_count"], worker["ram_mb"]) == (1, 1500)

        wait_until(lambda: len(list(self.gate.iterdir())) >= 2, "both Blenders to render")
        self.check_secrecy()
        rig.preempt(second)
        wait_until(lambda: len(self.busy_workers() - {first, second}) == 2, "two successors")
        messages = {it["worker_name"]: it["message"] for it in self.attempts()}
        assert "allocation ends" in messages[first]
        assert "pre-empted" in messages[second]
        self.check_launches()
        self.check_secrecy()

        (self.gate / "open").touch()
        farm.wait_for_job(self.job_id)
        farm.sqi("download", self.job_id)
        images = read_images(farm.root / "artist/frames")
        assert (len(images), are_all_different(images)) == (2, True)
        assert {it["outcome"] for it in self.attempts()} == {"returned", "succeeded"}

        wait_until(lambda: not self.launches(*LIVE), "the fleet to be empty")
        wait_until(lambda: not farm.get("/workers", status="online")["items"], "no workers")
        assert is_untouched()
        assert "Traceback" not in self.controllers_output()

    def submit(self):
        code = (
            "scene.frame_end, scene.render.filepath = 2, '//frames/f_####'\n"
            "gate = bpy.data.texts.new('gate.py')\n"
            f"gate.write({_GATE.format(folder=str(self.gate))!r})\n"
            "gate.use_module = True"
        )
        scene = make_scene(self.farm.root / "artist/shot.blend", code)
        flags = "--upload", "--json", "--max-attempts=1", "-pAllowScripts=true"
        self.job_id = json.loads(self.farm.sqi("submit", scene, *flags).stdout)["id"]
        scene.unlink()  # so only the uploaded copy can be rendered
        self.task_ids = [it["id"] for it in self.farm.tasks(self.job_id)]

    def start_controller(self, label, max_workers):
        """Returns once it is in charge, which shows in the fleet's `max_workers`."""

        def is_in_charge():
            assert controller.poll() is None, self.farm.output(label)
            return [it["max_workers"] for it in self.farm.get("/fleets")] == [max_workers]

        file = write_fleet_file(self.farm.root, **self.entry, max_workers=max_workers)
        controller = self.farm.spawn(label, "sqi", "fleet", "run", "--config", file)
        wait_until(is_in_charge, f"the {label} to take charge")
        return controller

    def controllers_output(self):
        return "".join(it.read_text() for it in self.farm.root.glob("*controller.out"))

    def attempts(self):
        return [it for task_id in self.task_ids for it in self.farm.attempts(task_id)]

    def busy_workers(self):
        attempts = self.attempts()
        assert {it["outcome"] for it in attempts} <= {None, "returned"}, attempts
        return {it["worker_name"] for it in attempts if it["outcome"] is None}

    def launches(self, *states):
        return [it for it in self.provider.list_launches(self.prefix) if it.state in states]

    def check_why(self):
        def says_why():
            text = " ".join(self.farm.sqi("why", self.job_id).stdout.split())
            before, _, words = text.partition(f"starting in fleet cpu; {self.rig.title} says ")
            return before and self.rig.pending_words in words

        wait_until(lambda: self.rig.pending_words in str(self.farm.get("/fleets")), "the reason")
        wait_until(says_why, "`sqi why` to give the reason")

    def check_launches(self):
        """There is room for more, but only a frame or a hand-back calls for a launch."""
        names = [it for it in self.rig.history() if it.startswith(self.prefix)]
        returned = [it for it in self.attempts() if it["outcome"] == "returned"]
        assert len(set(names)) == len(names) <= len(self.task_ids) + len(returned), names

    def check_secrecy(self):
        tokens = self.tokens.read_text().split()
        assert tokens
        shown = self.rig.listings() + command_lines() + self.controllers_output()
        shown += str(self.farm.get("/fleets"))
        assert [it for it in (*tokens, self.farm.admin_token) if it in shown] == []
