"""A stand-in for the kubelet of one node, since no container engine runs where the tests do.

It runs the first container of each Pod as PID 1 of a namespace, and reports on it as a kubelet
would. An image is a folder that goes first on the PATH. It mounts no volume and enforces no limit.
"""

import base64
import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from tests.support.farm import kill_tree
from tests.support.programs import require_program

NODE = "node-1"

_ROOM = {"cpu": "64", "memory": "256Gi", "pods": "110"}
_LOG_TAIL_BYTES = 2048


def timestamp(seconds_ago=0):
    return datetime.fromtimestamp(time.time() - seconds_ago, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def expand(text, variables):
    """As Kubernetes does in values and commands."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda it: variables.get(it[1], it[0]) if it[1] else "$", text
    )


class Kubelet:
    def __init__(self, api, folder):
        self.images = {}
        self._api, self._folder = api, folder
        self._launcher = [require_program("unshare"), "-pf", "--kill-child", "--mount-proc"]
        self._processes = {}  # by the Pod's uid
        self._kill_at = {}
        self._is_done = threading.Event()

    def __enter__(self):
        status = {"capacity": _ROOM, "conditions": [{"type": "Ready", "status": "True"}]}
        self._api.create("/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        self._thread = ThreadPoolExecutor(1)
        self._loop = self._thread.submit(self._run)
        return self

    def __exit__(self, *exception):
        self._is_done.set()
        self._thread.shutdown()
        for process in self._processes.values():
            kill_tree(process)
        for path in sorted(self._folder.glob("*/log")):
            print(f"--- {path.parent.name}\n{path.read_text(errors='replace')[-3000:]}")
        self._loop.result()

    def _run(self):
        while not self._is_done.wait(0.2):
            for pod in self._api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={NODE}"):
                self._tend(pod)

    def _tend(self, pod):
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        is_deleted = "deletionTimestamp" in metadata
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            if metadata.get("deletionGracePeriodSeconds"):
                self._api.delete(path, params={"gracePeriodSeconds": 0})
        elif process := self._processes.get(metadata["uid"]):
            if process.poll() is not None:
                phase = "Failed" if process.returncode else "Succeeded"
                self._report(path, pod, phase, {"terminated": self._describe_exit(pod, process)})
            elif is_deleted:
                self._terminate(metadata, process)
        elif is_deleted:
            end = {"exitCode": 137, "reason": "ContainerStatusUnknown"}
            self._report(path, pod, "Failed", {"terminated": end})
        elif waiting := self._start(pod):
            self._report(path, pod, "Pending", {"waiting": waiting})
        else:
            self._report(path, pod, "Running", {"running": {"startedAt": timestamp()}})

    def _start(self, pod):
        """Returns why it cannot, if so."""
        metadata, container = pod["metadata"], pod["spec"]["containers"][0]
        image = container["image"]
        if image not in self.images:
            message = f'failed to pull and unpack image "{image}": not found'
            return {"reason": "ErrImagePull", "message": message}
        variables = {}
        for entry in container.get("env", ()):
            if "valueFrom" not in entry:
                variables[entry["name"]] = expand(entry.get("value", ""), variables)
                continue
            source = entry["valueFrom"]["secretKeyRef"]
            secret = self._api.get(
                f"/api/v1/namespaces/{metadata['namespace']}/secrets/{source['name']}"
            )
            if secret.status_code == 404:
                message = f'secret "{source["name"]}" not found'
                return {"reason": "CreateContainerConfigError", "message": message}
            value = base64.b64decode(secret.json()["data"][source["key"]])
            variables[entry["name"]] = value.decode()
        home = self._folder / metadata["name"]
        home.mkdir()
        command = [expand(it, variables) for it in container["command"] + container.get("args", [])]
        path = f"{self.images[image]}{os.pathsep}{os.environ['PATH']}"
        with open(home / "log", "wb") as log:
            self._processes[metadata["uid"]] = subprocess.Popen(
                [*self._launcher, *command],
                cwd=home,
                env={"PATH": path, "HOME": str(home), "TMPDIR": str(home), **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return None

    def _terminate(self, metadata, process):
        uid = metadata["uid"]
        if uid not in self._kill_at:
            with suppress(psutil.NoSuchProcess):
                for init in psutil.Process(process.pid).children():
                    init.send_signal(signal.SIGTERM)
                    self._kill_at[uid] = time.monotonic() + metadata["deletionGracePeriodSeconds"]
        elif time.monotonic() > self._kill_at[uid]:
            kill_tree(process)

    def _describe_exit(self, pod, process):
        status = process.returncode
        if not status:
            return {"exitCode": 0, "reason": "Completed"}
        end = {"exitCode": status if status > 0 else 128 - status, "reason": "Error"}
        if pod["spec"]["containers"][0]["terminationMessagePolicy"] == "FallbackToLogsOnError":
            log = (self._folder / pod["metadata"]["name"] / "log").read_bytes()
            end["message"] = log[-_LOG_TAIL_BYTES:].decode(errors="replace")
        return end

    def _report(self, path, pod, phase, state):
        if [it["state"] for it in pod["status"].get("containerStatuses", ())] == [state]:
            return
        container = pod["spec"]["containers"][0]
        entry = {"name": container["name"], "image": container["image"], "state": state}
        status = {"phase": phase, "containerStatuses": [entry]}
        if "startTime" not in pod["status"]:
            status["startTime"] = timestamp()
        self._api.merge(f"{path}/status", {"status": status})
