"""A real Kubernetes control plane in a network of its own, with a stand-in for the kubelet.

The provider is the service account of deploy/kubernetes/rbac.yaml, in a namespace that enforces
the "restricted" Pod Security Standard. Its Pods come from the example template beside that file.
"""

import json
import os
import re
import secrets
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import httpx
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.farm import TIMEOUT_S, kill_tree, wait_until
from tests.support.fleets.kubelet import NODE, Kubelet
from tests.support.fleets.proof import OwnNetwork
from tests.support.programs import PROJECT_DIR, missing

NAMESPACE = "render"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
DEPLOY_DIR = PROJECT_DIR / "deploy/kubernetes"
EXAMPLE_POD = DEPLOY_DIR / "worker-pod.yaml"

_PROGRAMS = PROJECT_DIR / "build/kubernetes/bin"
_URL = "https://127.0.0.1:6443"  # every port is free in the rig's network
_CONTROLLERS = "job,garbagecollector,ttl-after-finished,serviceaccount,resourcequota"


def make_kubeconfig(url, user, namespace=NAMESPACE, name="test", **cluster):
    return {
        "current-context": name,
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}
        ],
        "clusters": [{"name": name, "cluster": {"server": url, **cluster}}],
        "users": [{"name": name, "user": user}],
    }


class Admin(httpx.Client):
    def items(self, path, **query):
        return _checked(self.get(path, params=query))["items"]

    def create(self, path, body):
        return _checked(self.post(path, json=body))

    def merge(self, path, body):
        """Does nothing if the object has gone."""
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self.patch(path, json=body, headers=headers)
        return None if response.status_code == 404 else _checked(response)


def _checked(response):
    assert response.is_success, response.text
    return response.json()


class KubernetesRig:
    title = "Kubernetes"
    pending_words = "1 node(s) were unschedulable"

    def __init__(self, folder):
        if not (_PROGRAMS / "kube-apiserver").exists():
            missing("Kubernetes is not installed; run .ci/set-up-kubernetes")
        self._folder = folder
        self._authority = folder / "certs/apiserver.crt"
        self._processes = {}

    def __enter__(self):
        with ExitStack() as stack:
            self._stack = stack
            self._network = stack.enter_context(closing(OwnNetwork()))
            with self._network.entered():
                self._start_control_plane()
                self._prepare_namespace()
                (self._folder / "pods").mkdir()
                self._kubelet = stack.enter_context(Kubelet(self.api, self._folder / "pods"))
                self._wait_for(lambda: self.api.items(JOBS)[0]["status"], "the Job controller")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def entry(self, worker_command):
        image = self._folder / f"image-{len(self._kubelet.images)}"
        image.mkdir()
        (image / "sqi-worker").symlink_to(worker_command)
        self._kubelet.images[image.name] = image
        return {"provider": "kubernetes", "image": image.name, "pod_template": str(EXAMPLE_POD)}

    @contextmanager
    def reached(self):
        files = os.pathsep.join(str(self._folder / it) for it in ("fleet.json", "nowhere.json"))
        with self._network.entered(), mock.patch.dict(os.environ, KUBECONFIG=files, no_proxy="*"):
            yield

    @contextmanager
    def held(self):
        """The node is cordoned. A Pod that the scheduler cannot place shows that it knows."""

        def is_refused():
            pod = self.api.create(f"{CORE}/pods", _probe_pod())
            path = f"{CORE}/pods/{pod['metadata']['name']}"
            wait_until(lambda: self.api.get(path).json()["status"].get("conditions"), "a verdict")
            return "nodeName" not in self.api.delete(path).json()["spec"]

        self.api.merge(f"/api/v1/nodes/{NODE}", {"spec": {"unschedulable": True}})
        try:
            wait_until(is_refused, "the scheduler to see the cordon")
            yield
        finally:
            self.api.merge(f"/api/v1/nodes/{NODE}", {"spec": {"unschedulable": False}})

    @contextmanager
    def out_of_reach(self, worker_command):
        yield {**self.entry(worker_command), "context": "nowhere"}

    def add_foreign(self, name):
        """It has a fleet's label if it is named like a copy of a launch."""
        labels = {"sqi-farm/fleet": name.rsplit("-", 2)[0]} if name.endswith("-copy") else {}
        uid = self._add_suspended_job(name, labels)["metadata"]["uid"]

        def is_untouched():
            metadata = self.api.get(f"{JOBS}/{name}").json()["metadata"]
            return (metadata.get("uid"), metadata.get("generation")) == (uid, 1)

        return is_untouched

    def preempt(self, name):
        """As `kubectl drain` does."""
        pod = self.pod_of(name)["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.api.create(f"{CORE}/pods/{pod}/eviction", eviction)

    def history(self):
        """Replays every change to a Job, up to one that it makes itself."""
        change = {"metadata": {"annotations": {"mark": secrets.token_hex()}}}
        last = self.api.merge(f"{JOBS}/mark", change)["metadata"]["resourceVersion"]
        query = {"watch": "true", "resourceVersion": self._first_version}
        names = []
        with self.api.stream("GET", JOBS, params=query) as response:
            for event in map(json.loads, response.iter_lines()):
                assert event["type"] != "ERROR", event
                metadata = event["object"]["metadata"]
                if metadata["resourceVersion"] == last:
                    break
                if event["type"] == "ADDED":
                    names.append(metadata["name"])
        return names

    def listings(self):
        return json.dumps([self.api.items(it) for it in (JOBS, f"{CORE}/pods", f"{CORE}/events")])

    def pod_of(self, name):
        pods = self.api.items(f"{CORE}/pods", labelSelector=f"job-name={name}")
        return pods[0] if pods else None

    def _start_control_plane(self):
        token = secrets.token_hex()
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self._folder / "accounts.key").write_bytes(key)
        self._spawn("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self._spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--etcd-compaction-interval=0",  # these two keep all changes for `history`
            "--watch-cache-sizes=jobs.batch#0",
            "--cert-dir=certs",
            "--bind-address=127.0.0.1",
            "--advertise-address=192.0.2.1",  # it refuses a loopback address, and uses none
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=tests",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        self._wait_for((self._folder / "certs/apiserver.key").exists, "a certificate")
        self.api = self._stack.enter_context(
            Admin(
                base_url=_URL,
                headers={"Authorization": f"Bearer {token}"},
                verify=ssl.create_default_context(cafile=self._authority),
                timeout=TIMEOUT_S,
                trust_env=False,
            )
        )
        self._wait_for(lambda: self.api.get("/readyz").is_success, "the API server")
        self._write_kubeconfig("admin", _URL, token)
        common = "--kubeconfig=admin.json", "--leader-elect=false", "--secure-port=0"
        self._spawn("kube-scheduler", *common)
        self._spawn(
            "kube-controller-manager",
            *common,
            f"--controllers={_CONTROLLERS}",
            "--kube-api-qps=200",
        )

    def _prepare_namespace(self):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
        for item in yaml.safe_load_all((DEPLOY_DIR / "rbac.yaml").read_text()):
            group = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
            self.api.create(f"{group}/namespaces/{NAMESPACE}/{item['kind'].lower()}s", item)
        token = self.api.create(f"{CORE}/serviceaccounts/sqi-fleet/token", {})["status"]["token"]
        self._write_kubeconfig("fleet", _URL, token)
        self._write_kubeconfig("nowhere", "https://127.0.0.1:1", token)
        self._first_version = self._add_suspended_job("mark", {})["metadata"]["resourceVersion"]
        headers = {"Authorization": f"Bearer {token}"}
        self._wait_for(lambda: self.api.get(JOBS, headers=headers).is_success, "the role")
        self._wait_for(
            lambda: self.api.get(f"{CORE}/serviceaccounts/default").is_success, "the Pods' account"
        )

    def _add_suspended_job(self, name, labels):
        spec = {"suspend": True, "template": {"spec": _probe_pod()["spec"]}}
        return self.api.create(JOBS, {"metadata": {"name": name, "labels": labels}, "spec": spec})

    def _write_kubeconfig(self, name, url, token):
        trust = {"certificate-authority": str(self._authority)}
        content = make_kubeconfig(url, {"token": token}, name=name, **trust)
        (self._folder / f"{name}.json").write_text(json.dumps(content))

    def _spawn(self, name, *arguments):
        with open(self._folder / f"{name}.log", "wb") as log:
            self._processes[name] = process = subprocess.Popen(
                [_PROGRAMS / name, *arguments],
                cwd=self._folder,
                env={"GOGC": "400"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(kill_tree, process)

    def _wait_for(self, condition, what):
        def is_met():
            for name, process in self._processes.items():
                assert process.poll() is None, (self._folder / f"{name}.log").read_text()[-3000:]
            with suppress(httpx.TransportError):
                return condition()

        wait_until(is_met, what)


def _probe_pod():
    spec = yaml.safe_load(EXAMPLE_POD.read_text())["spec"] | {"restartPolicy": "Never"}
    return {"metadata": {"generateName": "probe-"}, "spec": spec}


class ScriptedApi(ThreadingHTTPServer):
    """For what a real API server cannot be made to say. `answer(request)` gives status and body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ScriptedRequest)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.listed = {"jobs": [], "pods": [], "events": []}
        self.date = None
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        if request.command == "GET":
            return 200, {"items": self.listed[request.resource]}
        return 201, {"metadata": {"name": "made", "uid": "job-uid"}}


class _ScriptedRequest(BaseHTTPRequestHandler):
    def serve(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.namespace, self.resource = re.search(r"namespaces/(.+?)/(\w+)", self.path).groups()
        self.server.requests.append(self)
        status, body = self.server.answer(self)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        self.send_header("Date", self.server.date or self.date_time_string())
        if data.startswith(b"\x1f\x8b"):
            self.send_header("Content-Encoding", "gzip")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_DELETE = serve  # noqa: N815
